-- Publishing. A saga only inserts into the outbox. Afterwards one transaction at a time takes whatever has
-- committed, numbers it, and queues its deliveries. So an event that commits late is published late,
-- and never behind a reader's back.
alter table events
    add column public_id uuid,
    add column sequence integer,  -- among the events about its saga, from 1
    -- Its place in the feed: unique and rising. A time, since a count would repeat after a restore.
    add column published_at timestamptz,
    set (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 50000);
-- On an expression, so that no plan can take the primary key for it and read all that is published.
create index events_unpublished on events ((id + 0)) where published_at is null;
create index events_by_public_id on events (public_id) where public_id is not null;
create index events_in_feed on events (type, published_at) where published_at is not null;

-- Locked by whoever publishes, or changes an endpoint.
create table event_feed (
    only_row boolean primary key default true check (only_row),
    published_through timestamptz not null default '-infinity',
    types text[] not null default '{}'  -- all that have occurred
);
insert into event_feed default values;

-- Every shard has a copy. The latest change wins, and a deletion stays.
create table webhook_endpoints (
    id uuid primary key,
    created_at timestamptz not null,
    changed_at timestamptz not null,
    deleted_at timestamptz,
    enabled boolean not null,
    url text not null,
    types text[] not null,
    types_since timestamptz not null,
    salt text not null,  -- with the hash key, which is not in the database, this gives the secret
    old_salt text,
    old_secret_until timestamptz
);
create index on webhook_endpoints (created_at) where deleted_at is null;

create table webhook_deliveries (
    id bigint generated always as identity primary key,
    event_id bigint not null,
    endpoint_id uuid not null,
    created_at timestamptz not null,  -- when its event was published
    due_at timestamptz default now(),  -- the end of its wait, or of a worker's lease, which it also fences
    attempted_at timestamptz,
    failures integer not null default 0,  -- since it was last queued
    status text not null default 'pending' check (status in ('pending', 'delivered', 'failed')),
    attempts jsonb not null default '[]',  -- the latest 20
    unique (event_id, endpoint_id),
    constraint pending_deliveries_are_due check ((status = 'pending') = (due_at is not null))
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 50000);
create index webhook_deliveries_due on webhook_deliveries (endpoint_id, due_at) where due_at is not null;
create index webhook_deliveries_log on webhook_deliveries (endpoint_id, status, created_at);

create function event_matches(type text, filters text[]) returns boolean language sql immutable
return filters && array[type, split_part(type, '.', 1) || '.*', '*'];

create function event_time(at timestamptz) returns text language sql stable
return to_char(at at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"');

-- What a webhook's body and the feed both hold.
create function event_json(e events) returns json language sql stable
return json_build_object(
    'id', e.public_id, 'type', e.type, 'subject', e.saga_id, 'sequence', e.sequence,
    'timestamp', event_time(e.created_at), 'published_at', event_time(e.published_at), 'data', e.data
);

-- An id comes from the content. What happens again after a restore is then known for a repeat, and
-- nothing else is. A request such as `needs_info` is always new: the restore has lost its answer.
create function event_id(e events, sequence bigint) returns uuid language sql stable
return left(encode(sha256(convert_to(jsonb_build_array(
    e.saga_id, sequence, e.type, e.data, case when e.type like '%.needs\_%' then event_time(e.created_at) end
)::text, 'UTF8')), 'hex'), 32)::uuid;

-- Returns how many it published. With nothing to do, it neither locks nor writes.
create function events_publish(most integer) returns integer language plpgsql as $$
declare
    start timestamptz;
    published integer;
    seen text[];
begin
    perform from events where published_at is null order by id + 0 limit 1;
    if not found then
        return 0;
    end if;
    select greatest(published_through, clock_timestamp()) into start from event_feed for update;

    -- A new statement, so it sees all that the lock's last holder committed.
    with numbered as (
        select id, row_number() over (order by id) as place,
               row_number() over (partition by saga_id order by id)
               + (select coalesce(max(sequence), 0) from events where saga_id = fresh.saga_id) as sequence
        from (select id, saga_id from events where published_at is null order by id + 0 limit most) fresh
    ), done as (
        update events e
        set sequence = n.sequence, public_id = event_id(e, n.sequence),
            published_at = start + n.place * interval '1 microsecond'
        from numbered n where e.id = n.id
        returning e.id, e.type, e.published_at
    ), endpoints as materialized (
        select id, types from webhook_endpoints where deleted_at is null
    ), queued as (
        insert into webhook_deliveries (event_id, endpoint_id, created_at, due_at)
        select done.id, w.id, done.published_at, least(done.published_at, clock_timestamp())
        from endpoints w join done on event_matches(done.type, w.types)
    )
    select count(*), array_agg(distinct type) into published, seen from done;

    if published > 0 then
        update event_feed
        set published_through = start + published * interval '1 microsecond',
            types = array(select distinct unnest(types || seen));
    end if;
    return published;
end $$;

create function webhook_save(endpoint jsonb) returns void language plpgsql as $$
declare
    given webhook_endpoints := jsonb_populate_record(null::webhook_endpoints, endpoint);
    known webhook_endpoints;
begin
    perform from event_feed for update;
    select * into known from webhook_endpoints where id = given.id;
    if known.deleted_at is not null or (known.changed_at >= given.changed_at and given.deleted_at is null) then
        return;
    end if;
    delete from webhook_endpoints where id = given.id;
    insert into webhook_endpoints select given.*;

    -- A shard that hears of it late makes up for what it has published meanwhile.
    if given.deleted_at is null and given.types is distinct from known.types then
        insert into webhook_deliveries (event_id, endpoint_id, created_at)
        select id, given.id, published_at from events
        where type = any(array(select t from event_feed, unnest(types) t where event_matches(t, given.types)))
          and published_at > case when known.id is null then given.created_at else given.types_since end
        on conflict do nothing;
    end if;
end $$;

-- One round of a worker: record the attempts that have ended, and lease what is due and has room.
create function webhook_round(ended jsonb, wanted jsonb) returns text language plpgsql as $$
declare
    lease timestamptz := clock_timestamp() + make_interval(secs => (wanted ->> 'lease_seconds')::float8);
    at_once integer := wanted -> 'at_once';
    taken json;
begin
    -- If a crash loses this commit, something is sent again, which is allowed.
    set local synchronous_commit = off;

    update webhook_deliveries d
    set status = a.status, due_at = now() + make_interval(secs => a.wait), attempted_at = now(),
        failures = failures + (a.status <> 'delivered')::integer,
        attempts = (case when jsonb_array_length(attempts) < 20 then attempts else attempts - 0 end)
                   || (a.attempt || jsonb_build_object('at', event_time(now())))
    from jsonb_to_recordset(ended) a (id bigint, lease timestamptz, status text, wait float8, attempt jsonb)
    -- Not a plain `=`, or the index of all that is due could be searched in place of the key.
    where d.id = a.id and d.due_at is not distinct from a.lease;

    with leased as (
        update webhook_deliveries set due_at = lease where id = any(array(
            select due.id from webhook_endpoints w, lateral (
                select id from webhook_deliveries where endpoint_id = w.id and due_at <= now()
                order by due_at
                limit greatest(at_once - coalesce((wanted -> 'busy' -> w.id::text)::integer, 0), 0)
                for no key update skip locked
            ) due
            where w.deleted_at is null and w.enabled
        ))
        returning id, event_id, endpoint_id, failures
    )
    select coalesce(json_agg(json_build_object(
        'id', l.id, 'lease', lease, 'failures', l.failures, 'endpoint', w.id, 'url', w.url, 'event', event_json(e),
        'salts', array_remove(array[w.salt, case when w.old_secret_until > now() then w.old_salt end], null)
    ) order by e.published_at), '[]') into taken
    from leased l join events e on e.id = l.event_id join webhook_endpoints w on w.id = l.endpoint_id;

    return json_build_object(
        'taken', taken,
        'any_endpoint', exists (select from webhook_endpoints where deleted_at is null and enabled)
    );
end $$;
