-- What this database belongs to. A process with another hash key or network refuses it.
create table installation (
    only_row boolean primary key default true check (only_row),
    hash_key_fingerprint text not null,
    network_passphrase text not null,
    shard integer not null,
    second_person boolean not null default false
);

-- Each shard numbers its proposals, breaks, events and the like from a start of its own,
-- so that a number says where its row is.
create function number_by_shard() returns trigger language plpgsql security definer set search_path from current as $$
begin
    perform setval(quote_ident(sequencename), new.shard * 1000000000000) from pg_sequences
    where schemaname = tg_table_schema and data_type = 'bigint'::regtype and last_value is null
      and sequencename !~ '^(ledger_|stellar_|reconciliation_lines)';
    return null;
end $$;

create trigger number_by_shard after insert on installation
for each row when (new.shard > 0) execute function number_by_shard();

create table customers (
    name text collate "C" primary key,  -- never changes: references and deposit ids derive from it
    deposit_id bigint not null unique,
    created_at timestamptz not null default now(),
    frozen_at timestamptz
);

-- Used on the first shard only, to keep names unique.
create table customer_names (
    name text collate "C" primary key,
    shard integer not null
);

create table pauses (
    route text primary key,  -- or * for all sending
    paused_at timestamptz not null default now(),
    reason text not null
);
