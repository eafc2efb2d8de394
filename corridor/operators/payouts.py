"""A customer's requests about a payout, when a person makes them and the audit log should say so."""

from dataclasses import dataclass, field, replace
from typing import Self

from corridor.app import Corridor
from corridor.errors import Conflict
from corridor.operators.audit import Decision, audit_log
from corridor.operators.decisions import Action, commit
from corridor.operators.previews import Preview
from corridor.operators.rehearsal import rehearse_stop
from corridor.payouts.cancelling import cancel_payout
from corridor.payouts.supplying import supply_details
from corridor.plain import Json
from corridor.text import typed_id

_WAIT_SECONDS = 3


@dataclass(frozen=True, kw_only=True)
class _AboutPayout(Action):
    alone = True
    payout: str

    async def shard(self, app: Corridor) -> Corridor:
        return await app.shards.of_saga(typed_id(self.payout, "a payout id"))

    async def prepare(self, app: Corridor) -> Self:
        return replace(self, payout=typed_id(self.payout, "a payout id"))


@dataclass(frozen=True, kw_only=True)
class CancelPayout(_AboutPayout):
    action = "payout.cancel"

    async def preview(self, app: Corridor) -> list[Preview]:
        return [await rehearse_stop(app, self.payout)]

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        asked = [decision.line(self.payout)]
        payout = await cancel_payout(app, self.payout, wait_seconds=_WAIT_SECONDS, drive=False, writes=asked)
        if payout["cancellation"] == "too_late":
            async with app.database.connect() as connection:
                last = await audit_log(connection, subject=self.payout, limit=1)
            if last and last[0]["action"] == self.action:  # The funding was under way when it was asked.
                await commit(app, replace(decision, action="payout.cancel_too_late").line(self.payout))
            raise Conflict("it is too late: the anchor has been funded, and the payout goes on")
        return {"id": self.payout}


@dataclass(frozen=True, kw_only=True)
class SupplyDetails(_AboutPayout):
    """`fields` has the values by SEP-9 name, for the `recipient`, the `sender` or the `transaction`."""

    action = "payout.supply"
    fields: dict[str, dict[str, str]] = field(repr=False)

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        names = {whose: sorted(values) for whose, values in self.fields.items() if values}
        await supply_details(app, self.payout, **self.fields, writes=[decision.line(self.payout, **names)])
        return {"id": self.payout}
