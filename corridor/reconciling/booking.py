"""Booking what the network shows and the books lack, so that no worker can book it again."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import text

from bridge.errors import Missing
from bridge.history import SeenPayment, payments_named
from corridor.app import Corridor
from corridor.errors import CorridorError
from corridor.operators.audit import Decision
from corridor.plain import Json
from corridor.treasury.corrections import BookOutside, booked_as_outside
from ledger import Account, Entry, Kind
from reconciliation.findings import BreakKind
from reconciliation.lines import Line, lines_with
from reconciliation.matching import pair

_IS_ON_RECORD = "select true from ledger_entries where key = :key"


@dataclass(frozen=True)
class Plan:
    """What would be booked, and by whom. A payment is booked by the code that owns payments."""

    entries: Sequence[Entry]
    skipped: Line | None = None  # The follower must first read this.
    outside: BookOutside | None = None
    is_the_followers: bool = False


async def plan(app: Corridor, found: Json) -> Plan:
    """Refuses a break that cannot be booked. This books none of it."""
    lines, accounts = await _unbooked_lines(app, found), app.rails.bridge.accounts
    outside = None if lines[0].type.startswith("path_payment") else BookOutside(payment=lines[0].name)
    ours = [each for each in lines if each.address in accounts and each.party is not None and not each.is_fee]
    skipped = None
    if await _is_followed(app, lines[0]):
        if outside:
            return Plan((await outside.preview(app))[0].entries, outside=outside)
    elif ours:
        payment, entry = await _as_the_follower_would(app, skipped := ours[0])
        if entry:
            return Plan([entry], skipped, is_the_followers=True)
        if outside and payment.sender in accounts:
            return Plan(booked_as_outside(app, payment)[0].entries, skipped, outside)
    return Plan([_entry(each) for each in lines], skipped)


async def book(app: Corridor, found: Json, decision: Decision) -> list[Entry]:
    """Returns the entries that are left for the caller to commit."""
    planned = await plan(app, found)
    if line := planned.skipped:
        await app.rails.bridge.follower.read_skipped(str(line.address), line.position, line.name)
        if planned.is_the_followers or await _is_booked_by_follower(app, line):
            return []
    if planned.outside:
        await planned.outside.carry_out(app, decision)
        return []
    return list(planned.entries)


async def _unbooked_lines(app: Corridor, found: Json) -> Sequence[Line]:
    """A swap, or a payment between two of our accounts, has two."""
    subject = found["subject"]
    operation = subject.removeprefix("effect:").partition("-")[0]
    async with app.database.connect() as connection:
        lines = await lines_with(
            connection, "transaction", [found["transaction"] or f"operation {operation}"]
        )
    named = [each for each in pair(lines).only_on_network if each.name == subject]
    if not named or found["kind"] not in (BreakKind.MISSING_IN_BOOKS, BreakKind.DUPLICATE):
        raise CorridorError("only what the network shows and the books lack can be booked")
    await app.rails.bridge.follower.catch_up()  # Whatever it books by itself must not be booked here too.
    if await _is_booked_by_follower(app, named[0]):
        raise CorridorError("a worker has booked it since: run `corridor reconcile`")
    return named


async def _as_the_follower_would(app: Corridor, line: Line) -> tuple[SeenPayment, Entry | None]:
    page = await app.rails.horizon.payments(str(line.address), str(line.position - 1))
    if (read := next((each for each in page.payments if each.id == line.name), None)) is None:
        raise Missing(f"{app.rails.horizon.name} does not list payment {line.name}")
    async with app.database.connect() as connection:  # Never committed.
        (claim,), _ = await app.rails.bridge.bookkeeper.claim(connection, [read])
    seen = SeenPayment(
        id=read.id,
        transaction=read.transaction.hash,
        at=read.transaction.closed_at,
        type=read.type,
        sender=read.sender,
        sender_id=read.sender_id,
        receiver=read.receiver,
        receiver_id=read.receiver_id,
        asset=read.asset,
        amount=read.amount or 0,
        memo=read.transaction.memo,
        tag=None,
        claim=claim.kind,
        claimed_by=claim.by,
    )
    return seen, claim.entry


async def _is_followed(app: Corridor, line: Line) -> bool:
    async with app.database.connect() as connection:
        return any(each.id == line.name for each in await payments_named(connection, line.name))


async def _is_booked_by_follower(app: Corridor, line: Line) -> bool:
    key = line.name if line.is_fee else f"payment:{line.name}"
    async with app.database.connect() as connection:
        return bool(await connection.scalar(text(_IS_ON_RECORD), {"key": key}))


def _entry(line: Line) -> Entry:
    """The company bears a loss, and a gain is its capital."""
    kind = Kind.NETWORK_FEES if line.is_fee else Kind.LOSSES if line.amount < 0 else Kind.CAPITAL
    sides = [{line.purse: abs(line.amount)}, {Account(kind, line.purse.asset): abs(line.amount)}]
    debit, credit = sides if line.amount > 0 else reversed(sides)
    way = "in" if line.amount > 0 else "out"
    return Entry(
        "network.fee" if line.is_fee else "outside",
        # A fee's is the follower's own, so that the two can never both book it.
        key=line.name if line.is_fee else f"line:{line.name}:{line.account}:{way}",
        reference=line.transaction,
        debit=debit,
        credit=credit,
        happened_at=line.at,
    )
