"""Crediting a transfer again, on a shard that a restore has made forget it."""

from dataclasses import dataclass

from corridor.app import Corridor
from corridor.customers import get_customer
from corridor.errors import Conflict
from corridor.operators.audit import Decision
from corridor.operators.decisions import Action, commit
from corridor.plain import Json
from corridor.transfers import entries
from corridor.transfers.states import State
from corridor.transfers.views import get_transfer


@dataclass(frozen=True, kw_only=True)
class Recredit(Action):
    action = "transfer.recredit"
    alone = True  # It goes by the credit's own key, so it can only put back what was there.
    transfer: str

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        shown = await get_transfer(app, self.transfer)
        if shown["state"] not in (State.CREDITED, State.COMPLETED):
            raise Conflict(f"the transfer is {shown['state']}, so it has no credit to put back")
        source = await app.shards.of_saga(shown["id"])
        destination = await app.shards.of_customer((await get_customer(app, shown["to"])).name)
        credit = entries.credit(shown["id"], (await source.engine.view(shown["id"])).input, source.shard)
        await commit(destination, decision.line(shown["id"]), entries=[credit])
        return await get_transfer(app, shown["id"])
