-- On the source's shard. Its terms are its saga's input.
create table transfers (
    id uuid primary key references sagas,
    created_at timestamptz not null,
    customer text collate "C" not null references customers,
    key text collate "C" not null,
    destination text collate "C" not null,
    state text not null default 'STARTED'
) with (fillfactor = 70);
create index on transfers (created_at, id);
create index on transfers (customer, created_at, id);
create index on transfers (destination, created_at, id);
create index on transfers using hash (key);
create index on transfers (state, created_at, id) where state <> 'COMPLETED';

create function transfer_check_transition() returns trigger language plpgsql as $$
begin
    if (old.state, new.state) not in (
        ('STARTED', 'FRAUD_OK'), ('STARTED', 'ABORTED'),
        ('FRAUD_OK', 'DEBIT_PENDING'),
        ('DEBIT_PENDING', 'DEBITED'), ('DEBIT_PENDING', 'ABORTED'),
        ('DEBITED', 'CREDITED'), ('DEBITED', 'COMPENSATING'),
        ('CREDITED', 'COMPLETED'),
        ('COMPENSATING', 'COMPENSATED')
    ) then
        raise check_violation using message = format('a transfer cannot go from %s to %s', old.state, new.state);
    end if;
    return new;
end $$;

create trigger check_transition before update of state on transfers
for each row when (old.state <> new.state) execute function transfer_check_transition();

-- A step that fails commits nothing of its own, so these two moves follow from its saga's.
create function transfer_follow_failure() returns trigger language plpgsql as $$
begin
    update transfers set state = upper(new.status) where id = new.id;
    if new.status = 'aborted' then
        update approvals set verdict = 'lapsed', decided_at = now() where id = new.id and verdict is null;
        insert into events (saga_id, type, data) values (new.id, 'transfer.aborted', jsonb_build_object(
            'id', new.id, 'customer', new.input -> 'customer', 'key', new.input -> 'key',
            'reference', new.input -> 'reference', 'destination', new.input -> 'destination',
            'reason', new.error -> 'message'
        ));
    end if;
    return null;
end $$;

create trigger follow_failure after update of status on sagas for each row
when (new.kind = 'transfer' and new.status in ('aborted', 'compensating') and old.status <> new.status)
execute function transfer_follow_failure();

-- This shard's payments to other shards' treasuries. Each is a treasury move, named by its number.
create table settlements (
    number integer primary key,
    saga_id uuid not null,
    to_shard integer not null
);

-- Runs just after a settlement has set its money aside, with the account `outgoing` still locked.
create function settlement_check(settlements jsonb) returns void language plpgsql as $$
begin
    if exists (
        select from jsonb_to_recordset(settlements) s (asset text)
        where (select sum(balance) from ledger_accounts a where (a.kind, a.asset) = ('clearing', s.asset)) > 0
    ) then
        raise check_violation using message = 'the shard no longer owes that much';
    end if;
end $$;

create index clearing_accounts on ledger_accounts (asset) where kind = 'clearing';
create index short_of_funds on movements (asset) where held_back = 'funds' and status = 'open';
