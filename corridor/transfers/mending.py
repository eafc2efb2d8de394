"""Booking again the half of a transfer that a restore has made one shard forget."""

from dataclasses import dataclass

import ledger
from corridor.app import Corridor
from corridor.errors import Conflict
from corridor.operators.audit import Decision
from corridor.operators.decisions import Action, commit
from corridor.plain import Json
from corridor.shards import ShardDown
from corridor.transfers import entries
from corridor.transfers.crediting import is_booked
from corridor.transfers.states import State
from corridor.transfers.views import get_transfer
from ledger import Entry
from ledger.accounts import due_from


@dataclass(frozen=True, kw_only=True)
class Recredit(Action):
    """Puts back a lost credit, or a lost debit that no replay can make, since its key has been used again."""

    action = "transfer.recredit"
    alone = True  # Each entry only matches one that another shard has, and goes by a key of its own.
    transfer: str

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        shown = await get_transfer(app, self.transfer)
        transfer_id, source = shown["id"], await app.shards.of_saga(shown["id"])
        terms = (await source.engine.view(transfer_id)).input
        found = await app.shards.ask_all(lambda shard: _lost_debit(transfer_id, terms, source.shard, shard))
        due = [(source, debit) for debit in found.by_shard.values() if debit]
        if shown["state"] in (State.CREDITED, State.COMPLETED):
            credit = entries.credit(transfer_id, terms, source.shard)
            due.append((await app.shards.of_customer(shown["to"]), credit))
        for shard, entry in due:
            if not await is_booked(shard, entry):
                await commit(shard, decision.line(transfer_id, entry=entry.kind), entries=[entry])
        if found.unreachable:
            raise ShardDown(
                *found.unreachable, then=", so what it has credited is unknown: do it again later"
            )
        if not due:
            raise Conflict(f"the transfer is {shown['state']}, so it has no credit or debit to put back")
        return await get_transfer(app, transfer_id)


async def _lost_debit(transfer_id: str, terms: Json, from_shard: int, shard: Corridor) -> Entry | None:
    """If `shard` has credited a different transfer under this one's key, the debit that belongs to that.

    A key is its customer's own, so the forgotten transfer came from the same customer.
    """
    credit = entries.credit(transfer_id, terms, from_shard)
    async with shard.database.connect() as connection:
        booked = await ledger.entries_for(connection, credit.reference)
    for each in booked:
        if each.key == credit.key and dict(each.postings) != credit.postings:
            for account, amount in each.postings:
                if account == due_from(from_shard, account.asset):
                    forgotten = terms | {"asset": account.asset, "amount": amount}
                    return entries.debit_put_back(transfer_id, forgotten, shard.shard)
    return None
