"""Adding or correcting what an anchor asks for. Where the money goes cannot be changed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlalchemy import text

from corridor.app import Corridor
from corridor.errors import Conflict, CorridorError, NotFound
from corridor.payouts.details import Details, typed_fields
from corridor.payouts.parties import for_the_hook, names_in, spending_of
from corridor.payouts.terms import Terms
from corridor.screening.rules import ScreenedOut, check_parties, facts_of
from corridor.text import typed_id
from ledger.batching import Write, write_all

_READ = "select json_build_array(details, outcome) from payouts where id = (q #>> '{}')::uuid"
_REPLACE = "update payouts set details = :new where id = cast(:id as uuid) and details = :old"

Fields = Mapping[str, str] | None


async def supply_details(
    app: Corridor,
    payout_id: str,
    *,
    recipient: Fields = None,
    sender: Fields = None,
    transaction: Fields = None,
    writes: Sequence[Write] = (),
) -> None:
    """Fields go by their SEP-9 names. `writes` commit with them."""
    payout_id = typed_id(payout_id, "a payout id")
    if not (recipient or sender or transaction):
        raise CorridorError("no field was given")
    shard = await app.shards.of_saga(payout_id)
    while True:  # Again if somebody else has supplied some meanwhile.
        sealed, outcome = await shard.lookups.ask(_READ, payout_id) or (None, None)
        if sealed is None:
            raise NotFound(f"there is no payout {payout_id}")
        if outcome != "pending":
            raise Conflict(f"the payout is already {outcome}")
        had = shard.details.opened(payout_id, sealed)
        details = replace(
            had,
            recipient=replace(had.recipient, fields=_with(had.recipient.fields, recipient, "the recipient")),
            sender=replace(had.sender, fields=_with(had.sender.fields, sender, "the sender")),
            transaction=_with(had.transaction, transaction, "the transaction"),
        )
        if names_in(details) - names_in(had):
            await _screen_again(shard, payout_id, details)
        values = {"id": payout_id, "old": sealed, "new": shard.details.sealed(payout_id, details)}
        async with shard.engine.signalling(payout_id) as connection:
            if (await connection.execute(text(_REPLACE), values)).rowcount:
                await write_all(connection, writes)
                return


async def _screen_again(shard: Corridor, payout_id: str, details: Details) -> None:
    saga = await shard.engine.view(payout_id)
    spending = spending_of(shard, payout_id, terms := Terms.of(saga), details)
    check_parties(spending, facts := await facts_of(shard, spending))
    if shard.settings.screening.url:
        about = for_the_hook(payout_id, saga.input["key"], terms, details)
        if cause := await shard.hook.ask(about, facts.now.timestamp(), details.redact):
            raise ScreenedOut(f"{cause}, so the name cannot be changed", code="screening_refused")


def _with(had: Mapping[str, str], more: Fields, whose: str) -> dict[str, str]:
    return typed_fields({**had, **(more or {})}, whose)
