-- A payout's agreed terms are its saga's input; this adds what the engine must not carry or cannot know.
create table payouts (
    id uuid primary key references sagas,
    created_at timestamptz not null default clock_timestamp(),
    watch_at timestamptz,  -- when to look at it next, although its saga is at rest
    return_id uuid,  -- the saga of its latest return
    given_back bigint not null default 0,  -- how much of a delivered amount the customer has had back
    customer text collate "C" not null references customers,
    key text collate "C" not null,
    route text collate "C" not null,
    request_fingerprint text not null,  -- tells a replay of the key from its reuse
    details text not null,  -- sealed: its recipient, sender and metadata
    anchor_order text,  -- the anchor's name, a slash, and our id for the order
    external_order text collate "C",  -- the same with the anchor's own id
    outcome text not null default 'pending' check (
        outcome in ('pending', 'delivered', 'refused', 'cancelled', 'refunded', 'written_off', 'returned')
    )
) with (fillfactor = 85);
create index on payouts (created_at, id);
create index on payouts (customer, outcome, created_at, id);
create index on payouts (route, outcome, created_at, id);
create index on payouts (outcome, created_at, id);
create index on payouts using hash (key);
create index on payouts (watch_at) where watch_at is not null;
create unique index order_has_one_payout on payouts (external_order) where external_order is not null;

-- What was learned about a payout that waits for a person.
create table payout_evidence (
    id bigint generated always as identity primary key,
    payout_id uuid not null,
    at timestamptz not null default now(),
    source text not null,
    fact text not null
);
create index on payout_evidence (payout_id);

create table recipients (
    id uuid primary key,
    created_at timestamptz not null default now(),
    customer text collate "C" not null references customers,
    route text not null,
    details text not null  -- sealed
);
create index on recipients (customer, created_at, id);

create table anchor_records (
    record text collate "C" primary key,  -- the anchor's name, a slash, and its id for a person
    recipient bigint not null
);

-- Where each anchor has asked to be paid. After a restore, this tells which one a forgotten funding went to.
create table anchor_accounts (
    account text collate "C" primary key,
    anchor text not null
);

-- The review queue.
create index on sagas (updated_at, id) where status in ('manual_review', 'stuck');
