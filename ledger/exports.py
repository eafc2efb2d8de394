"""A period of the journal for an accounting system. Simulated money is left out."""

import csv
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple, TextIO

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from ledger.accounts import CREDIT_KINDS, SIMULATED_KINDS, Account, Kind
from ledger.money import Asset, format_amount
from ledger.reports import PeriodLine, period

_ENTRIES = """
    select id, booked_at, happened_at, kind, reference, accounts, amounts from ledger_entries
    where not simulated and kind <> 'tombstone'
      and booked_at > coalesce(cast(:after as timestamptz), '-infinity')
      and booked_at <= coalesce(cast(:until as timestamptz), 'infinity')
    order by id
"""
_COLUMNS = [
    "record",
    "entry",
    "booked_at",
    "happened_at",
    "kind",
    "reference",
    "account",
    "asset",
    "issuer",
    "debit",
    "credit",
]
_ROOTS = {
    Kind.CAPITAL: "Equity",
    Kind.FEES: "Income",
    Kind.LOSSES: "Expenses",
    Kind.NETWORK_FEES: "Expenses",
}
_BEFORE_ANY_ENTRY = date(1969, 12, 31)


class Memorandum(NamedTuple):
    """An amount that is stated beside the closing balances, and is no account's."""

    title: str
    asset: Asset
    amount: int


def spreadsheet_text(value: str) -> str:
    """A spreadsheet runs a cell that begins like a formula, even a quoted one."""
    return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value


async def write_csv(
    connection: AsyncConnection,
    out: TextIO,
    after: datetime | None,
    until: datetime | None,
    memoranda: Sequence[Memorandum] = (),
) -> None:
    """A row for each opening balance, posting, closing balance and memorandum, told apart by `record`."""
    accounts, writer = await _real_accounts(connection, after, until), csv.writer(out)

    def write(head: Sequence[object], name: str, asset: Asset, amount: int) -> None:
        sides = (format_amount(amount), "") if amount >= 0 else ("", format_amount(-amount))
        writer.writerow([*head, spreadsheet_text(name), asset.code, asset.issuer, *sides])

    def write_balance(record: str, name: str, asset: Asset, amount: int) -> None:
        write([record, "", "", "", "", ""], name, asset, amount)

    writer.writerow(_COLUMNS)
    for line in accounts.values():
        write_balance("opening", line.account.name, line.account.asset, line.opening)
    async for entry in _entries(connection, after, until):
        times = entry.booked_at.isoformat(), entry.happened_at.isoformat()
        head = ["posting", entry.id, *times, spreadsheet_text(entry.kind), spreadsheet_text(entry.reference)]
        for number, amount in zip(entry.accounts, entry.amounts, strict=True):
            write(head, accounts[number].account.name, accounts[number].account.asset, amount)
    for line in accounts.values():
        write_balance("closing", line.account.name, line.account.asset, line.closing)
    for each in memoranda:
        write_balance("memorandum", *each)


async def write_beancount(
    connection: AsyncConnection,
    out: TextIO,
    after: datetime | None,
    until: datetime | None,
    memoranda: Sequence[Memorandum] = (),
) -> None:
    """The closing balances are assertions, so `bean-check` proves that the entries lead to them."""
    accounts = await _real_accounts(connection, after, until)
    names = {number: _name(number, line.account) for number, line in accounts.items()}
    units = {number: _commodity(line.account.asset) for number, line in accounts.items()}

    def write_postings(amounts: Mapping[int, int]) -> None:
        out.writelines(f"  {names[each]}  {format_amount(amounts[each])} {units[each]}\n" for each in amounts)

    for number, line in accounts.items():
        out.write(f"{_BEFORE_ANY_ENTRY} open {names[number]} {units[number]}\n")
        out.write(f"  name: {_quoted(line.account.name)}\n  asset: {_quoted(line.account.asset)}\n")
    last_day = after.astimezone(UTC).date() if after else _BEFORE_ANY_ENTRY
    if opening := {number: line.opening for number, line in accounts.items() if line.opening}:
        out.write(f'\n{last_day} * "Opening balances"\n')
        write_postings(opening)
    async for entry in _entries(connection, after, until):
        out.write(f"\n{entry.booked_at.date()} * {_quoted(entry.kind)}\n  entry: {entry.id}\n")
        out.write(f'  reference: {_quoted(entry.reference)}\n  happened: "{entry.happened_at.isoformat()}"\n')
        last_day = max(last_day, entry.booked_at.date())
        write_postings(dict(zip(entry.accounts, entry.amounts, strict=True)))
    out.write("\n")
    next_day = last_day + timedelta(days=1)  # An assertion is about the start of its day.
    for number, line in accounts.items():
        out.write(f"{next_day} balance {names[number]}  {format_amount(line.closing)} ~ 0 {units[number]}\n")
    for title, asset, amount in memoranda:
        out.write(
            f'{next_day} custom "memorandum" {_quoted(title)} {format_amount(amount)} {_commodity(asset)}\n'
        )


async def _real_accounts(
    connection: AsyncConnection, after: datetime | None, until: datetime | None
) -> dict[int, PeriodLine]:
    lines = await period(connection, after=after, until=until)
    return {line.account_id: line for line in lines if line.account.kind not in SIMULATED_KINDS}


async def _entries(
    connection: AsyncConnection, after: datetime | None, until: datetime | None
) -> AsyncIterator[Any]:
    async with connection.stream(text(_ENTRIES), {"after": after, "until": until}) as result:
        async for rows in result.partitions(5000):
            for row in rows:
                yield row


def _name(number: int, account: Account) -> str:
    """Beancount allows few characters in a name, so the account's number keeps owners apart."""
    root = _ROOTS.get(account.kind, "Liabilities" if account.kind in CREDIT_KINDS else "Assets")
    leaf = re.sub("[^A-Za-z0-9]", "-", account.owner or account.asset.code)
    return f"{root}:{account.kind.title().replace('_', '')}:{number}-{leaf}"


def _commodity(asset: Asset) -> str:
    code = asset.code.upper() if asset.code[0].isalpha() else f"X{asset.code.upper()}"
    return f"{code}.{asset.issuer[:8]}" if asset.issuer else code


def _quoted(value: str) -> str:
    return '"' + " ".join(value.split()).replace("\\", "\\\\").replace('"', '\\"') + '"'
