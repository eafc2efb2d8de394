-- Where a column is null, corridor.toml decides.
create table customer_limits (
    customer text collate "C" references customers,
    asset text collate "C",
    per_payout bigint,
    per_day bigint,
    approval_above bigint,
    primary key (customer, asset)
);

-- What each customer has sent, or has under way, by the UTC day of the request.
create table daily_totals (
    customer text collate "C",
    asset text collate "C",
    day date,
    amount numeric not null,
    primary key (customer, asset, day)
) with (fillfactor = 50);

-- Runs with the customers' ledger accounts locked, so of requests that race, each sees those before it.
create function screening_count(spendings jsonb) returns void language plpgsql as $$
declare
    broken text;
begin
    with asked as (
        select customer, asset, day, sum(amount) as amount, min(most) as most, bool_or(screened) as screened
        from jsonb_to_recordset(spendings)
            s (customer text, asset text, day date, amount bigint, most bigint, screened boolean)
        group by customer, asset, day
    ), counted as (
        insert into daily_totals as t select customer, asset, day, amount from asked order by 1, 2, 3
        on conflict (customer, asset, day) do update set amount = t.amount + excluded.amount
    )
    select cause into broken from asked a, lateral (select case
        when (select frozen_at from customers where name = a.customer) is not null then 'customer_frozen'
        when a.most < a.amount + coalesce((
            select amount from daily_totals t where (t.customer, t.asset, t.day) = (a.customer, a.asset, a.day)
        ), 0) then 'daily_limit_exceeded'
    end) verdict (cause) where screened and cause is not null limit 1;
    if found then
        raise check_violation using message = broken, constraint = broken;
    end if;
end $$;

-- Every shard has a copy. One that is removed keeps its row, so that an older copy cannot bring it back.
create table deny_list (
    id uuid primary key,  -- a keyed hash of the account or the name
    created_at timestamptz not null default now(),
    changed_at timestamptz not null,
    details text  -- sealed: what it is, for people to read. Null once it is removed
);

-- Payouts and transfers that need a second person.
create table approvals (
    id uuid primary key,  -- the saga's
    created_at timestamptz not null default now(),
    spending jsonb not null,
    cause text not null,
    requester text collate "C",
    via text,
    verdict text check (verdict in ('approved', 'rejected', 'lapsed')),
    decided_by text collate "C",
    decided_at timestamptz,
    reason text,
    constraint nobody_approves_their_own check (verdict <> 'approved' or decided_by <> requester)
);
create index on approvals (created_at, id) where verdict is null;
