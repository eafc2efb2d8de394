create table users (
    name text collate "C" primary key,
    created_at timestamptz not null default now(),
    disabled_at timestamptz,
    password_hash text collate "C" not null,
    role text collate "C" not null default 'operator' check (role in ('viewer', 'operator', 'approver')),
    -- Every shard has a copy of each user. These say which copy is the later.
    password_changes integer not null default 0,
    role_changes integer not null default 0
);

-- Whoever stole a password may have made a key with it. Here, so that it also holds for the keys that only
-- this shard knows of when it hears that their maker is disabled.
create function users_revoke_keys() returns trigger language plpgsql as $$
begin
    update api_keys set revoked_at = new.disabled_at where person = new.name and revoked_at is null;
    return null;
end $$;

create trigger revoke_keys after insert or update of disabled_at on users
for each row when (new.disabled_at is not null) execute function users_revoke_keys();

create table wrong_passwords (
    tried text collate "C" primary key,  -- a hash of the name, and of where it was tried from
    count integer not null default 0,
    barred_until timestamptz not null default now()
);
create index on wrong_passwords (barred_until);

-- An action that waits for a second person.
create table proposals (
    id bigint generated always as identity primary key,
    created_at timestamptz not null default now(),
    status text not null default 'open' check (status in ('open', 'approved', 'done', 'rejected')),
    action text not null,
    arguments jsonb not null,
    summary jsonb not null,  -- what the approver is shown
    shown jsonb,  -- the fingerprints of the entries that the proposer was shown, if any
    reason text not null,
    proposer text collate "C" not null references users,
    approver text collate "C" references users check (approver <> proposer)
);
create index on proposals (id) where status in ('open', 'approved');

create table audit_log (
    id bigint generated always as identity primary key,
    at timestamptz not null default clock_timestamp(),
    action text not null,
    subject text collate "C" not null,
    person text collate "C" references users,  -- null only while there are no users
    approver text collate "C" references users check (approver <> person),
    via text,  -- the console, or an API key; null for a password
    proposal bigint,
    reason text not null check (reason <> ''),
    details jsonb not null
);
create index on audit_log (subject, at, id);
create index on audit_log (at, id);
create index on audit_log (proposal) where proposal is not null;

create function refuse_change() returns trigger language plpgsql as $$
begin
    raise check_violation using message = format('%s on %s is refused', tg_op, tg_table_name);
end $$;

create trigger append_only before update or delete or truncate on audit_log
for each statement execute function refuse_change();
create trigger as_proposed before update of created_at, action, arguments, summary, shown, reason, proposer
on proposals for each statement execute function refuse_change();

-- The latest pause or resumption of each route. Every shard has a copy. A resumption keeps its row, so that
-- an older copy cannot bring the pause back.
create table pause_decisions (
    route text primary key,  -- or * for all sending
    changed_at timestamptz not null,
    paused boolean not null,
    reason text not null
);

-- `pauses` has those that are in force.
create function pauses_follow() returns trigger language plpgsql as $$
begin
    delete from pauses where route = new.route;
    insert into pauses (route, paused_at, reason) select new.route, new.changed_at, new.reason where new.paused;
    return null;
end $$;

create trigger pauses_follow after insert or update on pause_decisions
for each row execute function pauses_follow();

-- The first answer to each decision that came with an idempotency key.
create table answered_requests (
    key text collate "C" primary key,
    fingerprint text not null,
    claimed_at timestamptz not null default now(),
    answer json
);
