-- Each payout that has ended: what its entries come to, and what its anchor made of it.
create table reconciled_payouts (
    id uuid primary key,
    ended_at timestamptz not null,
    amount bigint not null,
    away numeric not null,  -- what its entries have left at the anchor or in the escrow
    refund_booked boolean not null,
    due boolean not null,  -- the anchor is to be asked, or asked again
    outcome text not null,
    asset text not null,
    anchor_order text collate "C",
    disagreement text
);
create index on reconciled_payouts (id) where due;
create index on reconciled_payouts (id) where away > 0 or disagreement is not null;

create table reconciled_payouts_progress (
    only_row boolean primary key default true check (only_row),
    entry bigint not null
);
insert into reconciled_payouts_progress (entry) values (0);
