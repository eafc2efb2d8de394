-- A browser that has signed in, or a one-time link that will let one. It lives on one shard.
create table console_sessions (
    digest text collate "C" primary key,  -- of its secret, which only the browser has
    created_at timestamptz not null default now(),
    seen_at timestamptz not null default now(),
    expires_at timestamptz not null,
    is_link boolean not null,
    person text collate "C" references users,  -- null only on a sandbox
    password_digest bytea  -- of the person's password hash, so that a new password ends it
);
create index on console_sessions (expires_at);
