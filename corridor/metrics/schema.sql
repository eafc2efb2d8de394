-- Payouts by when they were created and how they stand now, kept exact by the triggers below.
-- A figure is the sum over its lanes, of which each transaction has one to itself.
create table payout_volumes (
    starts_at timestamptz not null,
    payouts bigint not null,
    reached bigint not null,  -- how many have ever had this outcome, so it only grows
    lane integer not null,
    span text collate "C" not null check (span in ('hour', 'day', 'ever')),
    route text collate "C" not null,
    asset text collate "C" not null,
    outcome text collate "C" not null,
    amount numeric not null,
    fees numeric not null,
    primary key (span, starts_at, route, asset, outcome, lane)
) with (fillfactor = 70);

-- `signs` has 1 for a payout that comes to an outcome, and -1 for one that leaves it.
create function volumes_add(ids uuid[], created timestamptz[], outcomes text[], signs integer[]) returns void
language plpgsql set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off set jit = off
set plan_cache_mode = force_generic_plan as $$
declare
    own_lane integer := 0;
begin
    -- The first lane that is free. So nobody ever waits for a row here, and there are few lanes to sum.
    while not pg_try_advisory_xact_lock('payout_volumes'::regclass::oid::integer, own_lane) loop
        own_lane := own_lane + 1;
    end loop;
    insert into payout_volumes as v (span, starts_at, route, asset, outcome, lane, payouts, reached, amount, fees)
    select span, starts_at, route, asset, outcome, own_lane, sum(payouts), sum(reached), sum(amount), sum(fees)
    from (
        -- No nulls: a figure must never fail a payout's commit.
        select date_trunc('hour', c.created_at, 'UTC') as hour, coalesce(input ->> 'route', '') as route,
               coalesce(input ->> 'asset', '') as asset, c.outcome,
               sum(sign) as payouts, count(*) filter (where sign > 0) as reached,
               coalesce(sum(sign * (input -> 'amount')::numeric), 0) as amount,
               coalesce(sum(sign * (input -> 'fee')::numeric), 0) as fees
        from unnest(ids, created, outcomes, signs) c (id, created_at, outcome, sign),
             lateral (select input from sagas where id = c.id offset 0) saga  -- by key, however small it looks
        group by 1, 2, 3, 4
    ) hours, lateral (
        values ('hour', hour), ('day', date_trunc('day', hour, 'UTC')), ('ever', 'epoch')
    ) spans (span, starts_at)
    group by 1, 2, 3, 4, 5
    on conflict (span, starts_at, route, asset, outcome, lane) do update
    set payouts = v.payouts + excluded.payouts, reached = v.reached + excluded.reached,
        amount = v.amount + excluded.amount, fees = v.fees + excluded.fees;
end $$;

create function volumes_count_created() returns trigger language plpgsql as $$
begin
    perform volumes_add(array_agg(id), array_agg(created_at), array_agg(outcome), array_agg(1)) from new_rows;
    return null;
end $$;

create function volumes_count_changed() returns trigger language plpgsql as $$
begin
    -- Most updates leave the outcome alone, and their two sides cancel out.
    perform volumes_add(array_agg(id), array_agg(created_at), array_agg(outcome), array_agg(sign)) from (
        select id, created_at, outcome, sum(sign)::integer as sign from (
            select id, created_at, outcome, 1 as sign from new_rows
            union all
            select id, created_at, outcome, -1 from old_rows
        ) sides group by 1, 2, 3 having sum(sign) <> 0
    ) changes having count(*) > 0;
    return null;
end $$;

create trigger count_created after insert on payouts
referencing new table as new_rows for each statement execute function volumes_count_created();
create trigger count_changed after update on payouts
referencing old table as old_rows new table as new_rows for each statement execute function volumes_count_changed();

-- Each worker's heartbeat. One that stops in good order takes its row away.
create table workers (
    id uuid primary key,
    started_at timestamptz not null default now(),
    seen_at timestamptz not null default now(),
    pid integer not null,
    host text not null,
    version text not null,
    anchors jsonb not null  -- how each has been answering it
) with (fillfactor = 50);
