"""Asking for a transfer. Only a malformed request is refused here: the saga screens it and debits it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from corridor.app import Corridor
from corridor.customers import customer_name
from corridor.errors import CorridorError, KeyReused, TryLater, unknown_customer
from corridor.payouts.checking import idempotency_key
from corridor.saga import SagaExists
from corridor.screening.marks import name_mark
from corridor.screening.rules import ScreenedOut, apply_rules, facts_of
from corridor.screening.waiting import require_requester
from corridor.shards import QUICK_SECONDS
from corridor.transfers.crediting import takes_credits
from corridor.transfers.saga import TRANSFER, spending_of
from ledger import parse_amount
from ledger.batching import Write

if TYPE_CHECKING:
    from corridor.operators.people import Vouched

_INSERT = """
    insert into transfers (id, created_at, customer, key, destination)
    select id, created_at, customer, key, destination from jsonb_populate_recordset(null::transfers, %s)
"""
_FIRST = "select input from sagas where id = (q #>> '{}')::uuid"
_CONTENT = ("destination", "asset", "amount")


@dataclass(frozen=True)
class TransferRequest:
    source: str
    destination: str
    amount: str
    key: str
    asset: str | None = None  # Its code, if there are several.


@dataclass(frozen=True)
class Started:
    id: str
    input: dict[str, Any]
    is_new: bool


async def create_transfer(
    app: Corridor, request: TransferRequest, *, requester: "Vouched | None" = None
) -> str:
    """Return its id. The same request again returns the same id."""
    return (await start_transfer(app, request, requester=requester)).id


async def start_transfer(
    app: Corridor,
    request: TransferRequest,
    *,
    requester: "Vouched | None" = None,
    writes: Sequence[Write] = (),
) -> Started:
    """`writes` commit with a new transfer, and not with a repeat."""
    transfer_id, terms = id_and_terms(app, request)
    shard = await app.shards.of_customer(terms["customer"])
    facts = await facts_of(shard, spending := spending_of(transfer_id, terms))
    if not facts.exists:
        await _require_destination(app, terms["destination"])
        with suppress(ScreenedOut):  # The saga's to refuse.
            if cause := apply_rules(spending, facts):
                await require_requester(shard, requester, cause)
        terms |= {"asked_at": facts.now.timestamp(), "created_at": facts.now.isoformat()}
        terms |= {"requester": requester and requester.name, "via": requester and requester.via}
        with suppress(SagaExists):
            await shard.engine.start(
                TRANSFER, transfer_id, terms, writes=[Write(_INSERT, terms | {"id": transfer_id}), *writes]
            )
            return Started(transfer_id, terms, is_new=True)
    await shard.engine.confirm(transfer_id)
    first = await shard.lookups.ask(_FIRST, transfer_id)
    if any(first[name] != terms[name] for name in _CONTENT):
        raise KeyReused(f"the key {terms['key']!r} was already used for a different transfer, {transfer_id}")
    return Started(transfer_id, first, is_new=False)


def id_and_terms(app: Corridor, request: TransferRequest) -> tuple[str, dict[str, Any]]:
    source, destination = customer_name(request.source), customer_name(request.destination)
    if source == destination:
        raise CorridorError("a transfer needs two different customers")
    if (amount := parse_amount(request.amount)) == 0:
        raise CorridorError("the amount must be above zero", code="invalid_amount")
    key = idempotency_key(request.key)
    reference = app.identities.reference("transfer", source, key)
    return str(app.identities.saga_id(reference)), {
        "reference": reference,
        "key": key,
        "customer": source,
        "destination": destination,
        "asset": app.settings.asset(request.asset),
        "amount": amount,
        "marks": [name_mark(app.identities, each) for each in (source, destination)],
    }


async def _require_destination(app: Corridor, name: str) -> None:
    with suppress(TryLater):  # Its shard may be the one that is down. The saga waits for that.
        home = await app.shards.of_customer(name)
        if (
            await app.shards.ask(home, lambda shard: takes_credits(shard, name), seconds=QUICK_SECONDS)
            is None
        ):
            raise unknown_customer(name)
