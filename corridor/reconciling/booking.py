"""Booking what the network shows and the books lack, so that no worker can book it again."""

from collections.abc import Sequence

from sqlalchemy import text

from bridge.history import payments_named
from corridor.app import Corridor
from corridor.errors import CorridorError
from corridor.operators.audit import Decision
from corridor.operators.decisions import Json
from corridor.treasury.corrections import BookOutside
from ledger import Account, Entry, Kind
from reconciliation.findings import BreakKind
from reconciliation.lines import Line, lines_with
from reconciliation.matching import pair

_IS_ON_RECORD = "select true from ledger_entries where key = :key"


async def prepare(app: Corridor, found: Json) -> None:
    """Refuse a break that cannot be booked."""
    if outside := await _as_outside(app, (await _unbooked_lines(app, found))[0]):
        await outside.prepare(app)


async def book(app: Corridor, found: Json, decision: Decision) -> list[Entry]:
    """A payment is booked here, by the code that owns payments. Returns the entries for anything else."""
    lines = await _unbooked_lines(app, found)
    for line in lines:
        if line.address in app.rails.bridge.accounts and line.party is not None and not line.is_fee:
            if not await _is_followed(app, line):
                await app.rails.bridge.follower.read_skipped(str(line.address), line.position, line.name)
            if await _is_booked_by_follower(app, line):
                return []
    if outside := await _as_outside(app, lines[0]):
        await outside.carry_out(app, decision)
        return []
    return [_entry(each) for each in lines]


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


async def _as_outside(app: Corridor, line: Line) -> BookOutside | None:
    if line.type.startswith("path_payment") or not await _is_followed(app, line):
        return None
    return BookOutside(payment=line.name)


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
