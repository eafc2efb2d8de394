-- The journal is `ledger_entries`. A trigger derives `ledger_postings` and the balances from it,
-- and refuses what must never be booked, whoever does the inserting.
-- Everywhere here, debits are positive and credits negative.

create table ledger_accounts (
    id integer generated always as identity primary key,
    kind text collate "C" not null,
    owner text collate "C" not null,
    asset text collate "C" not null,
    balance numeric not null default 0,
    booked_at timestamptz not null default '-infinity',  -- of its latest entry
    unique (owner, kind, asset)
) with (fillfactor = 50);

create table ledger_entries (
    id bigint generated always as identity primary key,
    booked_at timestamptz not null,
    happened_at timestamptz not null,
    simulated boolean not null,
    key text collate "C" not null unique,
    kind text not null,
    reference text collate "C" not null,
    closes text collate "C",  -- the key of the entry whose hold this one settles or releases
    accounts integer[] not null,
    amounts bigint[] not null,
    constraint entry_has_postings_or_is_a_tombstone check (
        cardinality(accounts) = cardinality(amounts) and (cardinality(accounts) = 0) = (kind = 'tombstone')
    )
);
create unique index hold_closes_once on ledger_entries (closes) where closes is not null;
create index on ledger_entries using hash (reference);

create table ledger_postings (
    booked_at timestamptz not null,
    entry_id bigint not null,
    amount bigint not null,
    account_id integer not null,
    balance numeric not null,  -- after this posting
    primary key (account_id, booked_at, entry_id)
);

-- A hash chain over the journal: see seals.py.
create table ledger_seals (
    number integer primary key,
    closed_at timestamptz not null,  -- nothing more can be booked at or before this time
    last_entry bigint not null,
    entry_ids bigint[] not null,
    entry_hashes uuid[] not null,  -- 128 bits of each one's SHA-256
    hash text not null
);

-- The planner takes young tables for tiny ones and would keep scanning them as they grow,
-- hence the `set` clauses: these functions only ever look rows up by key.

create function ledger_derive_postings() returns trigger language plpgsql
set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off set jit = off as $$
declare
    fault record;
    closed_at timestamptz := (select s.closed_at from ledger_seals s order by number desc limit 1);
begin
    with lines as materialized (
        select e.id as entry_id, e.booked_at, e.simulated, e.closes as closed, p.account_id, p.amount
        from appended e, unnest(e.accounts, e.amounts) p (account_id, amount)
    ), totals as (
        select account_id, sum(amount) as amount, min(booked_at) as first_at, max(booked_at) as last_at
        from lines group by account_id
    ), moved as (
        update ledger_accounts a
        set balance = a.balance + t.amount,
            -- Null is refused: an account's history only ever grows at its end, and not into the future.
            booked_at = case
                when t.first_at >= a.booked_at and t.last_at < clock_timestamp() + interval '1 day' then t.last_at
            end
        from totals t where a.id = t.account_id
        returning a.id, a.kind, a.asset, a.balance - t.amount as opening
    ), running as materialized (
        -- A union and a window in place of a join, which would be quadratic with hash joins off.
        select * from (
            select entry_id, booked_at, simulated, closed, account_id, amount,
                   first_value(kind) over history as kind, first_value(asset) over history as asset,
                   sum(coalesce(amount, opening)) over history as balance
            from (
                select *, null as kind, null as asset, null::numeric as opening from lines
                union all
                select null, null, null, null, id, null, kind, asset, opening from moved
            ) both_kinds
            window history as (partition by account_id order by booked_at nulls first, entry_id rows unbounded preceding)
        ) lines_and_openings where entry_id is not null
    ), written as (
        insert into ledger_postings (booked_at, entry_id, amount, account_id, balance)
        select booked_at, entry_id, amount, account_id, balance from running
    )
    select * into fault from (
        select entry_id, case
            when asset is null then 'names an unknown account'
            when sum(amount) <> 0 then 'is unbalanced'
            when min(booked_at) <= closed_at then 'falls in a closed period'
            when bool_or(kind in ('available', 'hold') and balance > 0) then 'overdraws a customer'
            when bool_or(starts_with(kind, 'sim:') <> simulated) then 'mixes simulated and real money'
            when bool_or(case when kind = 'hold' and amount > 0 then -amount is distinct from (
                select o.amounts[array_position(o.accounts, account_id)] from ledger_entries o where o.key = closed
            ) end) then 'debits a hold without closing it whole'
        end as cause
        from running group by entry_id, asset
    ) verdicts where cause is not null limit 1;
    if found then
        raise check_violation using message = format('entry %s %s', fault.entry_id, fault.cause);
    end if;
    return null;
end $$;

create trigger derive_postings after insert on ledger_entries
referencing new table as appended for each statement execute function ledger_derive_postings();

create function ledger_refuse_change() returns trigger language plpgsql as $$
begin
    raise check_violation using
        message = format('%s on %s is refused: the books change only by a new entry', tg_op, tg_table_name);
end $$;

create trigger append_only before update or delete or truncate on ledger_entries
for each statement execute function ledger_refuse_change();
create trigger append_only before update or delete or truncate on ledger_postings
for each statement execute function ledger_refuse_change();
create trigger append_only before update or delete or truncate on ledger_seals
for each statement execute function ledger_refuse_change();
create trigger derived_only before insert on ledger_postings
for each statement when (pg_trigger_depth() = 0) execute function ledger_refuse_change();
create trigger derived_only before update or delete or truncate on ledger_accounts
for each statement when (pg_trigger_depth() = 0) execute function ledger_refuse_change();
create trigger opens_empty before insert on ledger_accounts
for each row when (new.balance <> 0) execute function ledger_refuse_change();

-- Lock accounts, always in the order of their ids. The arrays are in the order of `wanted`.
create function ledger_lock_accounts(wanted jsonb, out ids integer[], out balances text[], out at timestamptz)
language plpgsql set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off set jit = off
set plan_cache_mode = force_generic_plan as $$
begin
    -- Shared among writers. Only a tombstone, which has no accounts to queue on, takes it alone.
    perform pg_advisory_xact_lock_shared('ledger_entries'::regclass::oid::bigint);
    loop
        select array_agg(a.id order by w.position) into ids
        from jsonb_array_elements(wanted) with ordinality w (account, position)
        join ledger_accounts a on (a.kind, a.asset, a.owner) = (account ->> 0, account ->> 1, account ->> 2);
        exit when cardinality(ids) = jsonb_array_length(wanted);
        insert into ledger_accounts (kind, asset, owner)
        select account ->> 0, account ->> 1, account ->> 2
        from jsonb_array_elements(wanted) account
        where not exists (
            select from ledger_accounts a
            where (a.kind, a.asset, a.owner) = (account ->> 0, account ->> 1, account ->> 2)
        )
        order by 1, 2, 3 on conflict do nothing;
    end loop;

    select array_agg(balance::text order by position), max(booked_at) into balances, at from (
        select w.position, a.balance, a.booked_at
        from unnest(ids) with ordinality w (id, position) join ledger_accounts a using (id)
        order by a.id for no key update of a
    ) rows_locked;

    at := greatest(  -- even if the clock has been put back
        clock_timestamp(), at,
        (select closed_at + interval '1 microsecond' from ledger_seals order by number desc limit 1)
    );
end $$;

-- Lock accounts, and read what `journal.py` decides by.
create function ledger_lock(wanted jsonb, keys jsonb, holds jsonb) returns text language plpgsql
set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off set jit = off as $$
declare
    locked record := ledger_lock_accounts(wanted);
begin
    -- A new statement, so it sees what the locks' last holder committed.
    return json_build_object(
        'ids', locked.ids,
        'balances', locked.balances,
        'booked_at', locked.at,
        'entries', (
            select coalesce(json_agg(json_build_array(id, key, kind, reference, closes, accounts, amounts)), '[]')
            from jsonb_array_elements_text(keys || holds) k join ledger_entries on key = k
        ),
        'closed', (
            select coalesce(json_agg(closes), '[]')
            from jsonb_array_elements_text(holds) h join ledger_entries on closes = h
        )
    );
end $$;

-- The rows are laid out by `journal.py`. They name their accounts by their places in `account_ids`.
create function ledger_append(entries jsonb, account_ids jsonb, booked jsonb) returns text language plpgsql as $$
declare
    at timestamptz := booked #>> '{}';
    ids json;
begin
    with appended as (
        insert into ledger_entries (key, kind, reference, closes, simulated, happened_at, accounts, amounts, booked_at)
        select e ->> 0, e ->> 1, e ->> 2, e ->> 3, (e -> 4)::boolean, coalesce((e ->> 5)::timestamptz, at),
               array(select (account_ids -> place)::integer from unnest((e ->> 6)::integer[]) place),
               (e ->> 7)::bigint[], at
        from jsonb_array_elements(entries) e
        returning key, id
    )
    select json_object_agg(key, id) into ids from appended;
    return ids;
end $$;

-- Book all of the entries without a look first. The guards above raise if any is a replay or is to be refused.
create function ledger_append_new(accounts jsonb, entries jsonb) returns void language plpgsql as $$
declare
    locked record := ledger_lock_accounts(accounts);
begin
    perform ledger_append(entries, to_jsonb(locked.ids), to_jsonb(locked.at));
end $$;

-- Returns the id of the entry that got there first, if one did.
create function ledger_tombstone(dead text) returns bigint language sql as $$
    select pg_advisory_xact_lock('ledger_entries'::regclass::oid::bigint);
    insert into ledger_entries (key, kind, reference, simulated, booked_at, happened_at, accounts, amounts)
    values (dead, 'tombstone', '', false, clock_timestamp(), clock_timestamp(), '{}', '{}')
    on conflict (key) do nothing;
    select id from ledger_entries where key = dead and kind <> 'tombstone';
$$;

-- These two alone write accounts and postings. They run as their owner, so nobody else needs the right to.
-- `pg_temp` comes last in their path, or a caller's temporary table could stand in for one of ours.
do $$
declare
    writer text;
begin
    foreach writer in array array['ledger_derive_postings', 'ledger_lock_accounts'] loop
        execute format('alter function %I security definer set search_path = %I, pg_temp', writer, current_schema());
        execute format('revoke execute on function %I from public', writer);
    end loop;
end $$;
