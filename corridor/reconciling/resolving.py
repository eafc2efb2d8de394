"""A person ends a break: with a reason alone, or with the entry that corrects it."""

from dataclasses import dataclass, replace
from typing import Self

from sqlalchemy import text

from bridge.history import payments_named
from corridor.app import Corridor
from corridor.errors import CorridorError
from corridor.operators.audit import Decision
from corridor.operators.decisions import Action, Json, commit
from corridor.treasury.corrections import Assign, BookOutside
from ledger import Account, Entry, Kind
from reconciliation import breaks
from reconciliation.findings import BreakKind
from reconciliation.lines import Line, lines_with

_IS_ON_RECORD = "select true from ledger_entries where key = :key"


@dataclass(frozen=True, kw_only=True)
class ResolveBreak(Action):
    """`customer` or `account` assigns a payment in suspense. `book` has the books follow the network."""

    action = "break.resolve"
    id: int
    customer: str | None = None
    account: str | None = None
    book: bool = False
    seen: str | None = None  # The break as it was proposed: an approval is for that, and no other amount.

    async def prepare(self, app: Corridor) -> Self:
        found = await self._open_break(app)
        if isinstance(correction := await self._correction(app, found), Action):
            await correction.prepare(app)
        return replace(self, seen=_in_short(found))

    async def summary(self, app: Corridor) -> Json:
        found = await show_break(app, self.id)
        return vars(self) | {name: found[name] for name in ("payout", "transaction", "cause")}

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        found = await self._open_break(app)
        if _in_short(found) != self.seen:
            raise CorridorError(f"break {self.id} has become {_in_short(found)}: propose it again")
        correction, summary = await self._correction(app, found), await self.summary(app)
        if isinstance(correction, Action):
            await correction.carry_out(app, decision)
        resolution = {name: getattr(decision, name) for name in ("reason", "person", "approver")}
        await commit(
            app,
            breaks.resolve(self.id, corrected=correction is not None, **resolution),
            decision.line(f"break {self.id}", **summary),
            entries=[correction] if isinstance(correction, Entry) else [],
        )
        return await show_break(app, self.id)

    async def _open_break(self, app: Corridor) -> Json:
        found = await show_break(app, self.id)
        if found["status"] != "open":
            raise CorridorError(f"break {self.id} is already {found['status']}")
        return found

    async def _correction(self, app: Corridor, found: Json) -> Action | Entry | None:
        if self.customer is not None or self.account is not None:
            if self.book or not found["subject"].startswith(str(found["transaction"])):
                raise CorridorError("only a payment in suspense can be assigned, and then not also booked")
            return Assign(payment=found["subject"], customer=self.customer, account=self.account)
        if not self.book:
            return None
        line = await _unbooked_line(app, found)
        await app.rails.bridge.follower.catch_up()  # Whatever it books by itself must not be booked here too.
        async with app.database.connect() as connection:
            followed = await payments_named(connection, line.name)
            if await connection.scalar(
                text(_IS_ON_RECORD), {"key": line.name if line.is_fee else f"payment:{line.name}"}
            ):
                raise CorridorError("a worker has booked it since: run `corridor reconcile`")
        if followed and not line.type.startswith("path_payment"):
            return BookOutside(payment=line.name)
        if line.customer and line.account == Kind.TREASURY and line.asset in app.settings.all_assets:
            return _deposit(line, line.customer)
        return _entry(line)


async def show_break(app: Corridor, number: int) -> Json:
    async with app.database.connect() as connection:
        found = await breaks.find_break(connection, number)
    if found is None:
        raise CorridorError(f"there is no break {number}")
    return found


async def _unbooked_line(app: Corridor, found: Json) -> Line:
    subject = found["subject"]
    operation = subject.removeprefix("effect:").partition("-")[0]
    async with app.database.connect() as connection:
        lines = await lines_with(
            connection, "transaction", [found["transaction"] or f"operation {operation}"]
        )
    named = [each for each in lines if each.name == subject and not each.is_booked]
    if not named or found["kind"] not in (BreakKind.MISSING_IN_BOOKS, BreakKind.DUPLICATE):
        raise CorridorError("only what the network shows and the books lack can be booked")
    booked = {(each.name, each.amount) for each in lines if each.is_booked}
    return min(named, key=lambda each: ((_key(each), each.amount) in booked, each.amount))


def _deposit(line: Line, customer: str) -> Entry:
    """As the follower should have booked it, so that it is credited once even if that reads it later."""
    return Entry(
        "deposit",
        key=f"payment:{line.name}",
        reference=line.transaction,
        debit={line.purse: line.amount},
        credit={Account(Kind.AVAILABLE, line.purse.asset, customer): line.amount},
        happened_at=line.at,
    )


def _entry(line: Line) -> Entry:
    """For what the follower has no payment for. The company bears a loss, and a gain is its capital."""
    kind = Kind.NETWORK_FEES if line.is_fee else Kind.LOSSES if line.amount < 0 else Kind.CAPITAL
    sides = [{line.purse: abs(line.amount)}, {Account(kind, line.purse.asset): abs(line.amount)}]
    debit, credit = sides if line.amount > 0 else reversed(sides)
    return Entry(
        "network.fee" if line.is_fee else "outside",
        key=_key(line),
        reference=line.transaction,
        debit=debit,
        credit=credit,
        happened_at=line.at,
    )


def _key(line: Line) -> str:
    # A fee's is the follower's own, so that the two can never both book it.
    return (
        line.name if line.is_fee else f"line:{line.name}:{line.account}:{'in' if line.amount > 0 else 'out'}"
    )


def _in_short(found: Json) -> str:
    return " ".join(found[name] for name in ("kind", "amount", "asset") if found[name])
