create table reconciliation_runs (
    id bigint generated always as identity primary key,
    started_at timestamptz not null default now(),
    ended_at timestamptz,
    is_full boolean not null,
    status text not null default 'running' check (
        status in ('running', 'interrupted', 'clean', 'breaks', 'incomplete')
    ),
    summary jsonb
);

-- How far the journal has been copied into lines, and the lines matched.
create table reconciliation_progress (
    only_row boolean primary key default true check (only_row),
    opening text not null,  -- the hash of the ledger at which the books were opened
    entry bigint not null default 0,
    line bigint not null default 0,
    unmatched text[] not null default '{}'  -- transactions to look at again
);

-- How far each Stellar account has been read, and what it held then.
create table reconciliation_accounts (
    address text primary key,
    read_through bigint not null,
    balances jsonb
);

-- Each change to what the treasury, the escrow or the channels hold, once by each side's account of it.
create table reconciliation_lines (
    id bigint generated always as identity primary key,
    position bigint not null,  -- the entry's id, or the operation's
    amount bigint not null,  -- what comes in is positive
    -- Sums to zero over a transaction of which both sides say the same.
    digest bigint not null generated always as (
        case when booked_at is null then 1 else -1 end * (hashtextextended(
            transaction || ' ' || account || ' ' || asset || ' ' || amount::text || ' '
                || coalesce(tag || ' ' || party || ' ' || memo, customer, ''), 0
        ) >> 1)
    ) stored,
    -- Few enough to be summed in memory: only a bucket that does not come to zero is taken apart.
    bucket integer not null generated always as (hashtext(transaction) & 32767) stored,
    at timestamptz not null,
    booked_at timestamptz,  -- null on the network's side
    transaction text collate "C" not null,
    account text collate "C" not null,
    tag text collate "C",
    name text not null,
    type text not null,
    asset text not null,
    address text,  -- whose history it was read from
    party text,
    memo text,
    to_id text,
    customer text,
    reference text
);
create index on reconciliation_lines using hash (transaction);
create index on reconciliation_lines (tag, account, booked_at) where tag is not null;
create index on reconciliation_lines (address, position) where address is not null;

create table reconciliation_breaks (
    id bigint generated always as identity primary key,
    kind text not null,
    subject text not null,
    source text not null,  -- what has to be read to tell that its cause is gone
    status text not null default 'open' check (status in ('open', 'closed', 'resolved')),
    since timestamptz not null,
    asset text,
    amount numeric,
    payout text,
    transaction text,
    fingerprint text not null,  -- in what way the sides disagree
    cause text not null,
    action text not null,
    first_run bigint not null references reconciliation_runs,
    last_run bigint not null references reconciliation_runs,
    gone_at timestamptz,  -- when a run first found its cause gone
    ended_at timestamptz,  -- when it was closed or resolved
    resolution jsonb,
    unique (kind, subject)
);
create index on reconciliation_breaks (id) where gone_at is null;
create index on reconciliation_breaks (since, id);
create index on reconciliation_breaks (status, since, id);
