"""A person ends a break: with a reason alone, or with the entry that corrects it."""

from dataclasses import dataclass, replace
from typing import Self

from corridor.app import Corridor
from corridor.errors import CorridorError, NotFound
from corridor.operators.audit import Decision
from corridor.operators.decisions import Action, commit
from corridor.operators.previews import Preview
from corridor.plain import Json
from corridor.reconciling import booking
from corridor.treasury.corrections import Assign
from reconciliation import breaks


@dataclass(frozen=True, kw_only=True)
class ResolveBreak(Action):
    """`customer` or `account` assigns a payment in suspense. `book` has the books follow the network."""

    action = "break.resolve"
    id: int
    customer: str | None = None
    account: str | None = None
    book: bool = False
    seen: str | None = None  # The break as it was proposed: an approval is for that, and for no other.

    async def shard(self, app: Corridor) -> Corridor:
        return app.shards.of_row(self.id)

    async def prepare(self, app: Corridor) -> Self:
        found = await self._open_break(app)
        if assignment := self._assignment(found):
            await assignment.prepare(app)
        elif self.book:
            await booking.plan(app, found)
        return replace(self, seen=_in_short(found))

    async def summary(self, app: Corridor) -> Json:
        found = await show_break(app, self.id)
        return vars(self) | {name: found[name] for name in ("payout", "transaction", "cause")}

    async def preview(self, app: Corridor) -> list[Preview]:
        found, entries = await self._as_proposed(app), []
        if assignment := self._assignment(found):
            entries = list((await assignment.preview(app))[0].entries)
        elif self.book:
            entries = list((await booking.plan(app, found)).entries)
        return [Preview(f"break {self.id}", entries, seen=_in_short(found))]

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        found = await self._as_proposed(app)
        if decision.shown is not None:
            decision.require_as_shown(*await self.preview(app))
            decision = replace(decision, shown=None)  # The actions within this one have other subjects.
        assignment, summary = self._assignment(found), await self.summary(app)
        if assignment:
            await assignment.carry_out(app, decision)
        entries = await booking.book(app, found, decision) if self.book else []
        resolution = {name: getattr(decision, name) for name in ("reason", "person", "approver")}
        await commit(
            app,
            breaks.resolve(self.id, corrected=self.book or assignment is not None, **resolution),
            decision.line(f"break {self.id}", **summary),
            entries=entries,
        )
        return await show_break(app, self.id)

    async def _as_proposed(self, app: Corridor) -> Json:
        found = await self._open_break(app)
        if _in_short(found) != self.seen:
            raise CorridorError(f"break {self.id} has become {_in_short(found)}: propose it again")
        return found

    async def _open_break(self, app: Corridor) -> Json:
        found = await show_break(app, self.id)
        if found["status"] != "open":
            raise CorridorError(f"break {self.id} is already {found['status']}")
        return found

    def _assignment(self, found: Json) -> Assign | None:
        if self.customer is None and self.account is None:
            return None
        if self.book or not found["subject"].startswith(str(found["transaction"])):
            raise CorridorError("only a payment in suspense can be assigned, and then not also booked")
        return Assign(payment=found["subject"], customer=self.customer, account=self.account)


async def show_break(app: Corridor, number: int) -> Json:
    async with app.shards.of_row(number).database.connect() as connection:
        found = await breaks.find_break(connection, number)
    if found is None:
        raise NotFound(f"there is no break {number}")
    return found


def _in_short(found: Json) -> str:
    what = " ".join(found[name] for name in ("kind", "amount", "asset") if found[name])
    return f"{what} ({found['fingerprint']})" if found["fingerprint"] else what
