-- How far the network's history has been read.
create table stellar_history (
    only_row boolean primary key default true check (only_row),
    first_ledger bigint not null,  -- the opening balances are those at its close
    ledger bigint not null,
    ledger_hash text not null,
    closed_at timestamptz not null,
    database_identity text not null,
    server_started_at timestamptz not null default pg_postmaster_start_time(),
    quiet_until timestamptz  -- while this is set nothing is sent: see restores.py
);

create table stellar_feeds (
    account text primary key,
    kind text not null unique check (kind in ('treasury', 'escrow')),
    cursor text not null
);

-- Every payment that touches the treasury or the escrow, failed ones included.
create table stellar_payments (
    id text collate "C" primary key,  -- the transaction's hash, and the payment's place in it
    operation bigint not null,
    closed_at timestamptz not null,
    successful boolean not null,
    type text not null,
    transaction text not null,
    transaction_source text not null,
    transaction_sequence bigint not null,
    sender text collate "C" not null,
    sender_id text,
    receiver text not null,
    receiver_id text,
    asset text not null,
    amount bigint,  -- null for a merge that failed
    memo text not null,
    tag text collate "C",  -- on our own payments: what names the movement
    -- What it was booked as. `outside` is a payment of ours that no movement made, booked by a person.
    claim text check (claim in (
        'movement', 'deposit', 'suspense', 'top_up', 'foreign', 'outside', 'refund', 'returned', 'assigned'
    )),
    claimed_by text,
    used bigint,  -- of one in suspense: the part that has gone to payouts as their refund
    noticed boolean  -- by whoever looks for refunds
) with (fillfactor = 90);
create index on stellar_payments (tag) where tag is not null;
create index unbooked on stellar_payments (operation) where successful and claim is null;
create index unnoticed on stellar_payments (id) where claim = 'suspense' and noticed is null;
create index on stellar_payments (asset) where claim = 'foreign';
create index in_suspense on stellar_payments (memo) where claim = 'suspense';
create index on stellar_payments (receiver_id) where claim = 'suspense';

-- The other shards'. What one of them pays the company here settles their debt, and is no capital.
create table other_treasuries (
    account text collate "C" primary key,
    shard integer not null
);

create table movements (
    key text collate "C" primary key,
    created_at timestamptz not null default now(),
    reference text collate "C" not null,
    kind text not null,
    source_kind text not null,  -- the ledger account that pays
    anchor text,  -- the one that it funds, if any
    destination text collate "C" not null,
    asset text not null,
    amount bigint not null check (amount > 0),
    memo text collate "C" not null,
    tag text collate "C" not null,
    status text not null default 'open' check (status in ('open', 'landed', 'cancelled')),
    held_back text check (held_back in ('funds', 'cap')),
    transaction text
) with (fillfactor = 85);
create index on movements using hash (reference);
create index on movements using hash (tag);
create index on movements using hash (memo);

-- A movement's slot is the channel that names it, and that channel's next sequence number.
create table channels (
    account text primary key,
    number integer not null unique,  -- its key is derived from this
    status text not null default 'active' check (status in ('active', 'retiring', 'retired')),
    sequence bigint not null,  -- the last one known to be spent
    surveyed bigint not null default 0,  -- up to this sequence number, what a restore forgot is made up for
    xlm bigint not null,  -- its balance as last seen, at the sequence number below
    xlm_sequence bigint not null,
    movement text collate "C" unique references movements
) with (fillfactor = 50);

create table envelopes (
    hash text primary key,
    id bigint generated always as identity,
    movement text collate "C" not null,
    channel text not null,
    sequence bigint not null,
    pays boolean not null,  -- false for a cancellation
    max_time bigint not null,
    xdr text not null
);
create index on envelopes (movement);

-- Changes when the database is restored from a dump or a backup, or a standby is promoted.
create function database_identity() returns text language sql as $$
    select concat_ws(
        '/',
        (select system_identifier from pg_control_system()),
        left(pg_walfile_name(pg_current_wal_lsn()), 8),
        (select oid from pg_database where datname = current_database()),
        'channels'::regclass::oid
    )
$$;

-- An open movement that has no slot may come back with another destination, as after a failover.
create function bridge_record_movements(wanted jsonb) returns void language sql as $$
    insert into movements as m (key, reference, kind, source_kind, anchor, destination, asset, amount, memo, tag)
    select distinct on (key) key, reference, kind, source_kind, anchor, destination, asset, amount, memo, tag
    from jsonb_populate_recordset(null::movements, wanted)
    on conflict (key) do update set anchor = excluded.anchor, destination = excluded.destination, memo = excluded.memo
    where m.status = 'open' and (m.anchor, m.destination, m.memo) is distinct from (excluded.anchor, excluded.destination, excluded.memo)
$$;

-- Give each movement a channel, if its funds are free and its anchor is under its cap.
-- Whoever holds a channel has those funds earmarked, and counts towards that cap.
create function bridge_take_slots(wanted jsonb) returns void language plpgsql as $$
declare
    request record;
    funds jsonb;  -- what each of our accounts can still pay, and what each anchor will have of ours
    free_channels text[];
    taken integer := 0;
    hindrance text;
begin
    perform pg_advisory_xact_lock('channels'::regclass::oid::bigint);
    perform bridge_record_movements(wanted);
    with earmarked as (select m.* from channels c join movements m on m.key = c.movement)
    select coalesce(jsonb_object_agg(purse, amount), '{}') into funds from (
        select purse, sum(amount) as amount from (
            select kind || ' ' || asset as purse, balance as amount
            from ledger_accounts where owner = '' and kind in ('treasury', 'escrow')
            union all
            select 'anchor ' || owner || ' ' || asset, balance from ledger_accounts
            where kind = 'anchor' and owner = any(array(select w ->> 'anchor' from jsonb_array_elements(wanted) w))
            union all
            select source_kind || ' ' || asset, -amount from earmarked
            union all
            select 'anchor ' || anchor || ' ' || asset, amount from earmarked where anchor is not null
        ) parts group by purse
    ) purses;
    free_channels := array(
        select account from channels where movement is null and status = 'active'
        order by number limit jsonb_array_length(wanted) for no key update  -- against one being retired
    );
    for request in
        select m.key, m.amount, m.source_kind, (w.movement ->> 'cap')::numeric as cap,
               m.source_kind || ' ' || m.asset as purse, concat('anchor ', m.anchor, ' ', m.asset) as anchor
        from jsonb_array_elements(wanted) with ordinality w (movement, position)
        join movements m on m.key = w.movement ->> 'key'
        where m.status = 'open' and not exists (select from channels c where c.movement = m.key)
        order by w.movement -> 'urgent' desc, w.position
    loop
        hindrance := case
            when request.source_kind = 'capital' then null  -- a top-up, from an account that is not in our books
            when coalesce((funds -> request.purse)::numeric, 0) < request.amount then 'funds'
            when coalesce((funds -> request.anchor)::numeric, 0) + request.amount > request.cap then 'cap'
        end;
        update movements set held_back = hindrance where key = request.key and held_back is distinct from hindrance;
        continue when hindrance is not null or taken = cardinality(free_channels);
        taken := taken + 1;
        update channels set movement = request.key where account = free_channels[taken];
        funds := funds || jsonb_build_object(
            request.purse, (funds -> request.purse)::numeric - request.amount,
            request.anchor, coalesce((funds -> request.anchor)::numeric, 0) + request.amount
        );
    end loop;
end $$;

-- Give back each movement's channel, if it has one, and record how the movement stands.
create function bridge_close_slots(closed jsonb) returns void language plpgsql as $$
begin
    perform bridge_record_movements(closed);
    update channels set movement = null, sequence = greatest(sequence, surveyed, c.spent)
    from jsonb_to_recordset(closed) c (key text, spent bigint) where movement = c.key;
    update movements m set status = c.status, transaction = c.transaction
    from jsonb_to_recordset(closed) c (key text, status text, transaction text) where m.key = c.key;
    perform bridge_claim_payments(jsonb_path_query_array(closed, '$[*].payment'));
end $$;

-- Each payment is claimed once. Whoever comes second fails, and with them the entry that they brought.
create function bridge_claim_payments(claims jsonb) returns void language plpgsql as $$
declare
    claimed integer;
begin
    update stellar_payments p set claim = c.claim, claimed_by = c.claimed_by, used = coalesce(p.used, 0) + c.uses
    from jsonb_to_recordset(claims) c (id text, was text, amount bigint, claim text, claimed_by text, uses bigint)
    where p.id = c.id and p.claim is not distinct from c.was and p.amount - coalesce(p.used, 0) = c.amount;
    get diagnostics claimed = row_count;
    if claimed <> jsonb_array_length(claims) then
        raise check_violation using message = 'the payment has just been booked as something else';
    end if;
end $$;
