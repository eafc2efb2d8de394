"""The ledger's reports as every interface shows them: plain JSON values and decimal strings."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, TextIO

from sqlalchemy.ext.asyncio import AsyncConnection

import ledger
from corridor.customers import customer_name, require_customer
from corridor.errors import CorridorError
from corridor.holds import open_holds
from corridor.paging import Number, Page, Time, paged
from corridor.plain import Json
from corridor.settings import Settings
from corridor.text import one_line
from ledger import XLM, Account, Asset, Kind, exports, format_amount
from ledger.accounts import CUSTOMER_KINDS, SIMULATED_KINDS
from ledger.reports import StatementLine, latest_lines
from ledger.seals import latest_seal

if TYPE_CHECKING:
    from corridor.app import Corridor


_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NEVER = datetime.max.replace(tzinfo=UTC)
_LAST_ENTRY = 2**63 - 1
_INSTANT = timedelta(microseconds=1)


def check_period(after: datetime | None, until: datetime | None) -> None:
    """`after` is the last instant before the period."""
    if after and until and after >= until:
        raise CorridorError("the period would begin after it ends")


async def trial_balance(
    connection: AsyncConnection, at: datetime | None, after: datetime | None = None
) -> Json:
    """With either time it also has the movements: since `after`, or else in the month of `at`."""
    check_period(after, at)
    if at and not after:
        month = at.astimezone(UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
        after = max(month, _EPOCH) - _INSTANT
    accounts = []
    totals: dict[tuple[Asset, bool], Counter[str]] = defaultdict(Counter)

    def row(asset: Asset, simulated: bool, amounts: Mapping[str, int]) -> Json:
        formatted = {name: format_amount(amount) for name, amount in amounts.items()}
        return {"asset": asset.code, "issuer": asset.issuer, "simulated": simulated} | formatted

    # A period that begins after every entry costs no pass over the postings.
    for line in await ledger.period(connection, after=after or _NEVER, until=at):
        part = line.account.asset, line.account.kind in SIMULATED_KINDS
        amounts = {"debit": max(line.closing, 0), "credit": max(-line.closing, 0)}
        if after:
            moved = {"debited": line.debits, "credited": line.credits}
            amounts = {"opening": line.opening, **moved, "closing": line.closing, **amounts}
        accounts.append({"account": line.account.name} | row(*part, amounts))
        totals[part].update(amounts)
    return {
        "from": after and after + _INSTANT,
        "as_of": at,
        "closed": await _is_closed(connection, at),
        "accounts": accounts,
        "totals": [row(*part, totals[part]) for part in sorted(totals)],
        "open_payouts": await open_payouts(connection, at),
    }


async def open_payouts(
    connection: AsyncConnection, at: datetime | None, customer: str | None = None
) -> list[Json]:
    """By anchor: how many there were, and what was held for them."""
    return [
        {
            "anchor": anchor,
            "asset": asset.code,
            "issuer": asset.issuer,
            "payouts": len(held),
            "held": format_amount(sum(held)),
        }
        for (anchor, asset), held in await _held_by_anchor(connection, at, customer)
    ]


async def export(
    connection: AsyncConnection, out: TextIO, form: str, after: datetime | None, until: datetime | None
) -> None:
    """`form` is `csv` or `beancount`."""
    check_period(after, until)
    memoranda = [
        exports.Memorandum(f"{len(held)} open payouts: {anchor}", asset, sum(held))
        for (anchor, asset), held in await _held_by_anchor(connection, until, None)
    ]
    write = exports.write_beancount if form == "beancount" else exports.write_csv
    await write(connection, out, after, until, memoranda)


async def statement(
    connection: AsyncConnection,
    settings: Settings,
    account_name: str,
    asset_code: str | None,
    *,
    after: datetime | None,
    until: datetime | None,
) -> Json:
    check_period(after, until)
    kind, owner = _split(one_line(account_name, "the account", most=120))
    if kind in CUSTOMER_KINDS:
        await require_customer(connection, owner)
    elif (
        kind is Kind.ANCHOR and not await ledger.balances(connection, owner) and owner not in settings.anchors
    ):
        raise CorridorError(f"there is no anchor {owner!r}")
    in_xlm = asset_code == XLM or kind in (Kind.CHANNELS, Kind.NETWORK_FEES)
    account = Account(kind, XLM if in_xlm else settings.asset(asset_code), owner)
    lines = [_line(each) async for each in ledger.statement(connection, account, after=after, until=until)]
    return {
        "account": account.name,
        "asset": account.asset.code,
        "opening": format_amount(await ledger.balance(connection, account, at=after) if after else 0),
        "closing": format_amount(await ledger.balance(connection, account, at=until)),
        "closed": await _is_closed(connection, until),
        "lines": lines,
        "open_payouts": await open_payouts(connection, until, owner if kind in CUSTOMER_KINDS else None),
    }


async def statement_page(
    app: "Corridor",
    customer: str,
    asset_code: str | None = None,
    *,
    after: datetime | None = None,
    until: datetime | None = None,
    limit: int = 100,
    cursor: str | None = None,
) -> Page:
    """What has changed a customer's available balance, newest first."""
    if after != until:  # A program that polls may ask about no time at all.
        check_period(after, until)
    account = Account(Kind.AVAILABLE, app.settings.asset(asset_code), customer_name(customer))

    async def read(shard: "Corridor", last: Json | None, count: int) -> list[Json]:
        before = (last["booked_at"], last["entry_id"]) if last else (until, _LAST_ENTRY)
        async with shard.database.connect() as connection:
            await require_customer(connection, account.owner)
            return [
                _line(each)
                for each in await latest_lines(connection, account, count, after=after, before=before)
            ]

    key, only = {"booked_at": Time, "entry_id": Number}, await app.shards.of_customer(account.owner)
    return await paged(app, read, key=key, limit=limit, cursor=cursor, only=only)


def customer_in(account_name: str) -> str | None:
    kind, owner = _split(one_line(account_name, "the account", most=120))
    return owner if kind in CUSTOMER_KINDS else None


def _line(line: StatementLine) -> Json:
    return vars(line) | {"amount": format_amount(line.amount), "balance": format_amount(line.balance)}


async def _is_closed(connection: AsyncConnection, at: datetime | None) -> bool:
    """Whether a reconciliation has sealed the books past this time, so that they can no longer change."""
    sealed = await latest_seal(connection)
    return bool(at and sealed and at <= sealed.closed_at)


async def _held_by_anchor(
    connection: AsyncConnection, at: datetime | None, customer: str | None
) -> list[tuple[tuple[str, Asset], list[int]]]:
    held = defaultdict(list)
    for each in await open_holds(connection, at):
        if each.is_payout and customer in (None, each.customer):
            held[each.anchor or "(not funded)", Asset(each.asset)].append(each.amount)
    return sorted(held.items())


def _split(name: str) -> tuple[Kind, str]:
    """`treasury`, `hold:acme`, or just `acme` for `available:acme`."""
    owned = {*CUSTOMER_KINDS, Kind.ANCHOR, Kind.CLEARING}
    for kind in Kind:
        if kind in owned and name.startswith(f"{kind}:"):
            return kind, name.removeprefix(f"{kind}:")
        if kind not in owned and name == kind:
            return kind, ""
    return Kind.AVAILABLE, name
