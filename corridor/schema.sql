-- What this database belongs to. A process with another hash key or network refuses it.
create table installation (
    only_row boolean primary key default true check (only_row),
    hash_key_fingerprint text not null,
    network_passphrase text not null,
    second_person boolean not null default false
);

create table customers (
    name text collate "C" primary key,  -- never changes: references and deposit ids derive from it
    deposit_id bigint not null unique,
    created_at timestamptz not null default now()
);

create table pauses (
    route text primary key,  -- or * for all sending
    paused_at timestamptz not null default now(),
    reason text not null
);
