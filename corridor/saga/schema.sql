create table sagas (
    id uuid primary key,
    token uuid,  -- of the latest claim: the fence
    created_at timestamptz not null default now(),
    updated_at timestamptz not null default now(),
    -- When a worker should next take it: the end of its wait, or of its lease. Null once it is at rest.
    wake_at timestamptz,
    stop_at timestamptz,  -- its deadline, or when it was cancelled
    announced_at timestamptz,  -- when a dispatcher elsewhere was last told of it; null if there is news
    commit_number integer not null,  -- of the latest commit under that token
    attempts integer not null,  -- failed attempts at the present step
    leased boolean not null default false,
    queued boolean not null default true,  -- new work, taken after the work under way
    signalled boolean not null default false,
    kind text not null,
    status text not null,
    plan jsonb not null,  -- the names of its steps, fixed when it starts
    input jsonb,
    error jsonb,
    waiting_for text,
    cancelled text,  -- why
    constraint active_sagas_wake check ((status in ('running', 'compensating')) = (wake_at is not null))
) with (fillfactor = 60, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 20000);
create index sagas_due on sagas (queued, wake_at) where wake_at is not null;
create index sagas_unusual on sagas (status) where status not in ('running', 'completed');

create table saga_steps (
    saga_id uuid not null,
    started_at timestamptz not null default now(),
    updated_at timestamptz not null default now(),
    name text collate "C" not null,
    status text not null check (
        status in ('running', 'settling', 'finishing', 'manual_review', 'completed', 'failed', 'compensated')
    ),
    state jsonb not null,  -- its checkpoints, merged
    result jsonb,
    error jsonb,
    primary key (saga_id, name)
) with (fillfactor = 85);

-- The outbox.
create table events (
    id bigint generated always as identity primary key,
    saga_id uuid not null,
    created_at timestamptz not null default now(),
    type text not null,
    data jsonb not null
);
create index on events (saga_id);

create table saga_transitions (
    from_status text,
    to_status text,
    primary key (from_status, to_status)
);

create function saga_check_transition() returns trigger language plpgsql as $$
begin
    if not exists (select from saga_transitions where (from_status, to_status) = (old.status, new.status)) then
        raise check_violation using message = format('a saga cannot go from %s to %s', old.status, new.status);
    end if;
    return new;
end $$;

create trigger check_transition before update of status on sagas
for each row when (old.status <> new.status) execute function saga_check_transition();

create function saga_claim(wanted jsonb, lease_seconds jsonb) returns text language plpgsql as $$
declare
    kinds text[] := array(select jsonb_array_elements_text(wanted -> 'kinds'));
    only_id uuid := wanted ->> 'only';
    most integer := wanted -> 'most';
    most_new integer := wanted -> 'most_new';
    due uuid[];
    claimed json;
    next_at timestamptz;
begin
    if wanted ? 'resting' then  -- for a person's ruling, on sagas that are just as that person saw them
        due := array(
            select id from jsonb_array_elements(wanted -> 'resting') r
            join sagas on id = (r ->> 0)::uuid and updated_at = (r ->> 1)::timestamptz
            where status in ('manual_review', 'stuck') and kind = any(kinds)
            order by id for no key update of sagas
        );
    elsif only_id is null then
        due := array(
            select id from sagas where not queued and wake_at <= now() and kind = any(kinds)
            order by wake_at limit most for no key update skip locked
        );
        most_new := greatest(most_new - cardinality(due), 0);
        due := due || array(
            select id from sagas where queued and wake_at <= now() and kind = any(kinds)
            order by wake_at limit most_new for no key update skip locked
        );
    else
        due := array(
            select id from sagas where id = only_id and wake_at <= now() and kind = any(kinds)
            for no key update skip locked
        );
    end if;

    -- A new statement, so the steps read here include all that the last holder committed.
    with taken as (
        update sagas
        set token = (wanted ->> 'token')::uuid, commit_number = 0, queued = false, signalled = false,
            leased = wake_at is not null, announced_at = case when wake_at is not null then announced_at end,
            wake_at = case when wake_at is not null then clock_timestamp() + make_interval(secs => lease_seconds::float8) end
        where id = any(due)
        returning *
    )
    select coalesce(json_agg(json_build_array(id, kind, plan, input, status, attempts, error, (
        select json_agg(json_build_array(t.name, t.status, t.state, t.result, t.error))
        from saga_steps t where t.saga_id = taken.id
    ), extract(epoch from stop_at), cancelled)), '[]') into claimed from taken;

    if only_id is null then
        select min((
            select wake_at from sagas where queued = queue and wake_at is not null and kind = any(kinds)
            order by wake_at limit 1
        )) into next_at from unnest(array[false, most_new > 0]) queue;
    else
        select wake_at into next_at from sagas where id = only_id and kind = any(kinds);
    end if;
    return json_build_object(
        'sagas', claimed,
        'now', extract(epoch from clock_timestamp()),
        'next_in', extract(epoch from next_at - clock_timestamp())
    );
end $$;

-- The fence: lock the sagas, in one order, and say who holds each.
create function saga_lock(ids jsonb) returns text language plpgsql as $$
begin
    return (
        select coalesce(json_object_agg(id, json_build_array(token, commit_number)), '{}') from (
            select id, token, commit_number from sagas
            where id = any(array(select jsonb_array_elements_text(ids)::uuid))
            order by id for no key update
        ) locked
    );
end $$;

-- The rows are arrays, laid out by `Lease.commit`.
create function saga_write(created jsonb, changed jsonb, steps jsonb) returns void language plpgsql as $$
begin
    if created <> '[]' then
        insert into sagas (id, token, commit_number, status, attempts, wake_at, kind, plan, input, stop_at)
        select (s ->> 0)::uuid, (s ->> 1)::uuid, (s -> 2)::integer, s ->> 3, 0,
               now() + make_interval(secs => (s ->> 7)::float8), s ->> 10, s -> 11, s -> 12,
               now() + make_interval(secs => (s ->> 13)::float8)
        from jsonb_array_elements(created) s order by 1;
    end if;

    if changed <> '[]' then
        update sagas
        set commit_number = (s -> 2)::integer, status = s ->> 3, attempts = (s -> 4)::integer,
            error = nullif(s -> 5, 'null'), leased = (s -> 6)::boolean, waiting_for = s ->> 8,
            queued = (s -> 9)::boolean, updated_at = now(),
            wake_at = case
                when (s -> 6)::boolean then wake_at
                when signalled and s ->> 7 is not null then now()
                else now() + make_interval(secs => (s ->> 7)::float8)
            end
        from jsonb_array_elements(changed) s where id = (s ->> 0)::uuid;
    end if;

    if steps <> '[]' then
        insert into saga_steps as old (saga_id, name, status, state, result, error)
        select (t ->> 0)::uuid, t ->> 1, t ->> 2, coalesce(nullif(t -> 3, 'null'), '{}'),
               nullif(t -> 4, 'null'), nullif(t -> 5, 'null')
        from jsonb_array_elements(steps) t
        on conflict (saga_id, name) do update
        set status = excluded.status, state = old.state || excluded.state, updated_at = now(),
            result = coalesce(excluded.result, old.result), error = coalesce(excluded.error, old.error);
    end if;

    if created <> '[]' then
        notify sagas;
    end if;
end $$;

-- A whole batch in one statement, if nothing in it is stale, repeated or refused. Otherwise this writes
-- nothing and returns false, and `Committer` finds out commit by commit which it was.
create function saga_commit_all(
    fences jsonb, accounts jsonb, entries jsonb, created jsonb, changed jsonb, steps jsonb, writes jsonb
) returns text language plpgsql as $$
declare
    holders jsonb;
    write jsonb;
begin
    if fences <> '[]' then
        holders := saga_lock(jsonb_path_query_array(fences, '$[*][0]'));
        if exists (
            select from jsonb_array_elements(fences) f
            where holders -> (f ->> 0) is distinct from jsonb_build_array(f -> 1, f -> 2)
        ) then
            return false;
        end if;
    end if;
    if entries <> '[]' then
        perform ledger_append_new(accounts, entries);
    end if;
    perform saga_write(created, changed, steps);
    for write in select jsonb_array_elements(writes) loop
        execute replace(write ->> 0, '%s', '$1') using write -> 1;
    end loop;
    return true;
exception when integrity_constraint_violation then
    return false;
end $$;
