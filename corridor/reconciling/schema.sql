-- Each payout that has ended: what its entries come to, and what its anchor made of it.
create table reconciled_payouts (
    id uuid primary key,
    ended_at timestamptz not null,
    due boolean not null,  -- the anchor is to be asked, or asked again
    left_money_away boolean not null,  -- at the anchor or in the escrow, by its entries
    was_final boolean not null default false,  -- the last answer was final, and fitted the books
    api_disagrees boolean not null default false,  -- no statement can end that: it may be the older word
    disagreement text,
    fingerprint text
);
create index on reconciled_payouts (id) where due;
create index on reconciled_payouts (id) where left_money_away or disagreement is not null;

create table reconciled_payouts_progress (
    only_row boolean primary key default true check (only_row),
    entry bigint not null
);
insert into reconciled_payouts_progress (entry) values (0);
