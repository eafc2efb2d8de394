-- A batch is kept on one shard, wherever its payouts go.
create table batches (
    id uuid primary key,
    created_at timestamptz not null default clock_timestamp(),
    expires_at timestamptz not null,  -- to be confirmed by; and then, for rows that are held up, to be paid by
    finished_at timestamptz,
    created integer not null default 0,
    refused integer not null default 0,
    status text not null check (status in ('invalid', 'ready', 'paying', 'completed', 'cancelled', 'expired')),
    file_name text not null,
    uploaded_by text,
    confirmed_by text,
    summary jsonb not null  -- what the check found
);
create index on batches (created_at, id);

-- Some hundreds of rows that wait to be paid, or of errors, which may quote a cell. Dropped when done with.
create table batch_parts (
    id uuid primary key,
    batch_id uuid not null references batches,
    number integer not null,
    sealed text not null,
    unique (batch_id, number)
);

-- What is kept of each row for good. It says nothing of the recipient.
create table batch_rows (
    batch_id uuid not null,
    payout_id uuid not null,  -- that it has, or would have
    amount bigint not null,
    fee bigint not null,
    row integer not null,
    part integer not null,  -- the number of the part that has its recipient, while it waits
    existed boolean not null,
    key text not null,
    customer text not null,
    route text not null,
    fingerprint text not null,  -- a payout under its key is its own only if it has this too
    refusal text,
    primary key (batch_id, row)
);
