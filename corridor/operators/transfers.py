"""A transfer, when a person makes it and the audit log should say so."""

from dataclasses import dataclass

from corridor.app import Corridor
from corridor.customers import customer_name, get_customer
from corridor.operators.audit import Decision
from corridor.operators.decisions import Action
from corridor.operators.people import Vouched
from corridor.operators.previews import Preview
from corridor.plain import Json
from corridor.transfers import entries
from corridor.transfers.creation import TransferRequest, id_and_terms, start_transfer


@dataclass(frozen=True, kw_only=True)
class MakeTransfer(Action):
    action = "transfer.create"
    alone = True  # As through the API: above the threshold, the transfer itself waits for a second person.
    source: str
    destination: str
    amount: str
    key: str
    asset: str | None = None

    async def shard(self, app: Corridor) -> Corridor:
        return await app.shards.of_customer(customer_name(self.source))

    async def preview(self, app: Corridor) -> list[Preview]:
        saga_id, terms = id_and_terms(app, TransferRequest(**vars(self)))
        _, payee = [await get_customer(app, each) for each in (self.source, self.destination)]
        home = await app.shards.of_customer(payee.name)
        later = [entries.debit(saga_id, terms, home.shard), entries.credit(saga_id, terms, app.shard)]
        return [Preview(saga_id, later=later)]

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        requester = Vouched(decision.person, decision.via or "command")
        saga_id, _ = id_and_terms(app, request := TransferRequest(**vars(self)))
        await start_transfer(app, request, requester=requester, writes=[decision.line(saga_id, **vars(self))])
        return {"id": saga_id}
