-- A payout's agreed terms are its saga's input; this adds what the engine must not carry or cannot know.
create table payouts (
    id uuid primary key references sagas,
    created_at timestamptz not null default clock_timestamp(),
    customer text collate "C" not null references customers,
    key text collate "C" not null,
    request_fingerprint text not null,  -- tells a replay of the key from its reuse
    recipient jsonb not null,
    anchor_order text collate "C",  -- the anchor's name, a slash, and its id for the order
    outcome text not null default 'pending' check (
        outcome in ('pending', 'delivered', 'refused', 'cancelled', 'refunded', 'written_off', 'returned')
    )
) with (fillfactor = 85);
create index on payouts (created_at);
create unique index order_has_one_payout on payouts (anchor_order) where anchor_order is not null;
