create index treasury_moves on sagas (created_at) where kind = 'treasury';

-- Runs just after a move has set its money aside, with that account still locked.
create function treasury_check_funds(moves jsonb) returns void language plpgsql as $$
declare
    move record;
    overdrawn numeric;
begin
    for move in select * from jsonb_to_recordset(moves) m (account text, asset text, amount bigint) loop
        -- Fees are the company's to take only as far as its losses have not eaten them.
        select greatest(
            sum(balance) filter (where kind = move.account), sum(balance) filter (where move.account = 'fees')
        ) into overdrawn from ledger_accounts
        where (owner, asset) = ('', move.asset) and kind in (move.account, 'capital', 'losses');
        if overdrawn > 0 then
            raise check_violation using message = format(
                'only %s %s can be taken from %s', round(greatest(move.amount - overdrawn, 0) / 1e7, 7),
                split_part(move.asset, ':', 1), move.account
            );
        end if;
    end loop;
end $$;
