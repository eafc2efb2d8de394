"""Reading the books: balances, statements, the trial balance. Past times go by when entries were booked."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from ledger.accounts import Account, Kind
from ledger.money import Asset

_BALANCES = """
    select kind, asset, owner, coalesce((
        select p.balance from ledger_postings p
        where p.account_id = a.id and p.booked_at <= coalesce(cast(:at as timestamptz), 'infinity')
        order by p.booked_at desc, p.entry_id desc limit 1
    ), 0)
    from ledger_accounts a
"""
_LINES = """
    select e.id, e.booked_at, e.happened_at, e.kind, e.reference, p.amount, p.balance
    from ledger_postings p join ledger_entries e on e.id = p.entry_id
    where p.account_id = (select id from ledger_accounts where (kind, asset, owner) = (:kind, :asset, :owner))
      and p.booked_at > coalesce(cast(:after as timestamptz), '-infinity')
"""


@dataclass(frozen=True)
class StatementLine:
    """Amounts are on the account's natural side: a customer's deposit is positive."""

    entry_id: int
    booked_at: datetime
    happened_at: datetime
    kind: str
    reference: str
    amount: int
    balance: int


@dataclass(frozen=True)
class TrialBalanceLine:
    account: Account
    debit: int
    credit: int


@dataclass(frozen=True)
class PeriodLine:
    """Balances are debits less credits."""

    account_id: int
    account: Account
    opening: int
    debits: int
    credits: int

    @property
    def closing(self) -> int:
        return self.opening + self.debits - self.credits


@dataclass(frozen=True)
class BookedEntry:
    id: int
    key: str
    kind: str
    simulated: bool
    booked_at: datetime
    happened_at: datetime
    postings: Sequence[tuple[Account, int]]  # Debits positive.


async def balances(
    connection: AsyncConnection, owner: str = "", *, at: datetime | None = None
) -> dict[Account, int]:
    """One owner's accounts (by default the company's own), read at one instant."""
    rows = await connection.execute(
        text(_BALANCES + "where owner = :owner order by asset, kind"), {"owner": owner, "at": at}
    )
    found = {Account(Kind(kind), Asset(asset), owner): int(amount) for kind, asset, _, amount in rows}
    return {account: account.natural(amount) for account, amount in found.items()}


async def balance(connection: AsyncConnection, account: Account, *, at: datetime | None = None) -> int:
    return (await balances(connection, account.owner, at=at)).get(account, 0)


async def trial_balance(connection: AsyncConnection, *, at: datetime | None = None) -> list[TrialBalanceLine]:
    """Every account with a balance, simulated ones included."""
    rows = await connection.execute(text(_BALANCES + "order by asset, kind, owner"), {"at": at})
    return [
        TrialBalanceLine(Account(Kind(kind), Asset(asset), owner), max(int(net), 0), max(-int(net), 0))
        for kind, asset, owner, net in rows
        if net
    ]


async def period(
    connection: AsyncConnection, *, after: datetime | None = None, until: datetime | None = None
) -> list[PeriodLine]:
    """Every account that had a balance at `after`, or an entry from then to `until`."""
    sql = """
        select a.id, kind, asset, owner, coalesce((
            select balance from ledger_postings where account_id = a.id and booked_at <= :after
            order by booked_at desc, entry_id desc limit 1
        ), 0), coalesce(debits, 0), coalesce(credits, 0)
        from ledger_accounts a, lateral (
            select sum(greatest(amount, 0)) as debits, -sum(least(amount, 0)) as credits from ledger_postings
            where account_id = a.id and booked_at > coalesce(cast(:after as timestamptz), '-infinity')
              and booked_at <= coalesce(cast(:until as timestamptz), 'infinity')
        ) moved order by asset, kind, owner
    """
    rows = await connection.execute(text(sql), {"after": after, "until": until})
    return [
        PeriodLine(number, Account(Kind(kind), Asset(asset), owner), *map(int, amounts))
        for number, kind, asset, owner, *amounts in rows
        if any(amounts)
    ]


async def statement(
    connection: AsyncConnection,
    account: Account,
    *,
    after: datetime | None = None,
    until: datetime | None = None,
) -> AsyncIterator[StatementLine]:
    """The lines that lead from the balance at `after` to the balance at `until`, oldest first."""
    sql = f"""
        {_LINES} and p.booked_at <= coalesce(cast(:until as timestamptz), 'infinity')
        order by p.booked_at, p.entry_id
    """
    async with connection.stream(text(sql), _named(account) | {"after": after, "until": until}) as result:
        async for rows in result.partitions(5000):
            for row in rows:
                yield _line(account, row)


async def latest_lines(
    connection: AsyncConnection,
    account: Account,
    count: int,
    *,
    after: datetime | None = None,
    before: tuple[datetime | None, int] = (None, 0),
) -> list[StatementLine]:
    """Newest first, from the line before this time and entry id."""
    sql = f"""
        {_LINES}
          and (p.booked_at, p.entry_id) < (coalesce(cast(:until as timestamptz), 'infinity'), :entry_id)
        order by p.booked_at desc, p.entry_id desc limit :count
    """
    values = {"after": after, "until": before[0], "entry_id": before[1], "count": count}
    return [_line(account, row) for row in await connection.execute(text(sql), _named(account) | values)]


def _named(account: Account) -> dict[str, object]:
    return {"kind": account.kind.value, "asset": str(account.asset), "owner": account.owner}


def _line(account: Account, row: Sequence[Any]) -> StatementLine:
    entry_id, booked_at, happened_at, kind, reference, amount, running = row
    amounts = account.natural(amount), account.natural(int(running))
    return StatementLine(entry_id, booked_at, happened_at, kind, reference, *amounts)


async def entries_for(connection: AsyncConnection, reference: str) -> list[BookedEntry]:
    """Everything booked under one reference, in order."""
    sql = """
        select e.id, e.key, e.kind, e.simulated, e.booked_at, e.happened_at, (
            select json_agg(json_build_array(a.kind, a.asset, a.owner, p.amount) order by p.position)
            from unnest(e.accounts, e.amounts) with ordinality p (id, amount, position)
            join ledger_accounts a using (id)
        ) as postings
        from ledger_entries e where e.reference = :reference and e.kind <> 'tombstone' order by e.id
    """
    return [
        BookedEntry(
            row.id,
            row.key,
            row.kind,
            row.simulated,
            row.booked_at,
            row.happened_at,
            [
                (Account(Kind(kind), Asset(asset), owner), amount)
                for kind, asset, owner, amount in row.postings
            ],
        )
        for row in await connection.execute(text(sql), {"reference": reference})
    ]
