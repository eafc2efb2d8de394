"""Creating a payout: everything that can be refused at once is refused here, with nothing stored."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from sqlalchemy.exc import IntegrityError

from bridge import BridgeError
from corridor.customers import customer_name
from corridor.errors import CorridorError, KeyReused, NotFound
from corridor.payouts.checking import (
    CheckedPayout,
    InvalidPayout,
    PayoutRequest,
    check_payout,
    fingerprint_under,
    idempotency_key,
)
from corridor.payouts.details import Details
from corridor.payouts.parties import for_the_hook
from corridor.payouts.saga import OFF_HUB_STEPS, PAYOUT
from corridor.payouts.terms import Terms
from corridor.saga import SagaExists
from corridor.screening.rules import Facts, ScreenedOut, apply_rules, counted, facts_of, lost_race
from corridor.screening.waiting import approval_asked, require_requester
from corridor.trail import payments_under
from ledger.batching import Write

if TYPE_CHECKING:
    from corridor.app import Corridor
    from corridor.operators.people import Vouched

__all__ = ["Accepted", "PayoutRequest", "accept_payout", "create_payout", "place_payout"]

_INSERT = """
    insert into payouts (id, created_at, customer, key, route, request_fingerprint, details)
    select id, created_at, customer, key, route, request_fingerprint, details
    from jsonb_populate_recordset(null::payouts, %s)
"""
_FIRST = """
    select json_build_array(request_fingerprint, key, p.created_at, input, details)
    from payouts p join sagas using (id) where id = (q #>> '{}')::uuid
"""


@dataclass(frozen=True, slots=True)
class Accepted:
    """A payout as it was created, which is also what a repeat is told."""

    id: str
    key: str
    created_at: datetime
    input: dict[str, Any]  # Its saga's.
    details: Details
    fingerprint: str
    is_new: bool


async def create_payout(
    app: "Corridor", request: PayoutRequest, *, requester: "Vouched | None" = None
) -> str:
    """Hold the funds and return the payout's id. The same request again returns the same id."""
    return (await place_payout(app, request, requester=requester)).id


async def place_payout(
    app: "Corridor", request: PayoutRequest, *, requester: "Vouched | None" = None
) -> Accepted:
    try:
        checked = check_payout(app, request)
    except InvalidPayout as invalid:
        # A repeat gets the first answer, even if its route has changed or gone since.
        if {"customer", "key"} & invalid.faults.keys() or not (
            first := await payout_under(app, request.customer, request.key)
        ):
            raise
        return _as_repeat(first, fingerprint_under(app, request, Terms.read(first.input)))
    return await accept_payout(app, checked, requester=requester)


async def accept_payout(
    app: "Corridor", payout: CheckedPayout, *, requester: "Vouched | None" = None
) -> Accepted:
    """`requester` may not be the second person, if it needs one."""
    shard = await app.shards.of_customer(payout.terms.customer)
    facts = await facts_of(shard, payout.spending)
    try:
        if facts.exists:
            raise SagaExists(payout.id)
        return await _start(shard, payout, facts, requester)
    except (SagaExists, CorridorError):  # Even a refusal may be only because its twin has just got in.
        if (first := await _first(shard, payout.id)) is None:
            raise
    return _as_repeat(first, payout.fingerprint)


async def payout_under(app: "Corridor", customer: str, key: str) -> Accepted | None:
    customer = customer_name(customer)
    reference = app.identities.reference("payout", customer, idempotency_key(key))
    try:
        shard = await app.shards.of_customer(customer)
    except NotFound:
        return None
    return await _first(shard, str(app.identities.saga_id(reference)))


def key_reused(key: str, payout_id: str) -> KeyReused:
    return KeyReused(f"the key {key!r} was already used for a different payout, {payout_id}")


async def _start(
    shard: "Corridor", payout: CheckedPayout, facts: Facts, requester: "Vouched | None"
) -> Accepted:
    terms, spending, screened = payout.terms, payout.spending, True
    try:
        needs_approval = await _screen(shard, payout, facts, requester)
    except CorridorError as refusal:
        # A flood of refusals must not use up Horizon's requests. After a restore, sending is paused.
        if not await _has_moved(
            shard, terms.reference, ask=facts.all_paused or refusal.code == "quote_expired"
        ):
            raise
        needs_approval, screened = None, False
    row = {
        "id": payout.id,
        "created_at": facts.now,
        "customer": terms.customer,
        "key": payout.key,
        "route": terms.route,
        "request_fingerprint": payout.fingerprint,
        "details": shard.details.sealed(payout.id, payout.details),
    }
    writes = [Write(_INSERT, row), counted(spending, facts, screened=screened)]
    if needs_approval:
        writes.append(approval_asked(spending, needs_approval, requester))
    agreed = terms._asdict() | {"key": payout.key, "day": facts.today, "needs_approval": needs_approval}
    try:
        await shard.engine.start(
            PAYOUT,
            payout.id,
            agreed,
            without=() if terms.leaves_hub else OFF_HUB_STEPS,
            deadline_seconds=shard.settings.route(terms.route).fund_within_seconds,
            writes=writes,
        )
    except IntegrityError as error:
        lost_race(error, spending, facts)
        raise
    return Accepted(payout.id, payout.key, facts.now, agreed, payout.details, payout.fingerprint, is_new=True)


async def _screen(
    shard: "Corridor", payout: CheckedPayout, facts: Facts, requester: "Vouched | None"
) -> str | None:
    """Returns why it needs a second person, if it does."""
    quote, now = payout.terms.quote, facts.now.timestamp()
    if quote and quote["expires_at"] <= now:
        raise ScreenedOut("the quote has expired: ask for a new one", code="quote_expired")
    cause = apply_rules(payout.spending, facts)
    if shard.settings.screening.url:
        cause = (
            await shard.hook.ask(
                for_the_hook(payout.id, payout.key, payout.terms, payout.details), now, payout.details.redact
            )
            or cause
        )
    if cause:
        await require_requester(shard, requester, cause)
    return cause


async def _first(shard: "Corridor", payout_id: str) -> Accepted | None:
    if (found := await shard.lookups.ask(_FIRST, payout_id)) is None:
        return None
    await shard.engine.confirm(payout_id)
    fingerprint, key, created_at, agreed, sealed = found
    details = shard.details.opened(payout_id, sealed)
    return Accepted(
        payout_id, key, datetime.fromisoformat(created_at), agreed, details, fingerprint, is_new=False
    )


def _as_repeat(first: Accepted, fingerprint: str | None) -> Accepted:
    if first.fingerprint != fingerprint:
        raise key_reused(first.key, first.id) from None
    return first


async def _has_moved(shard: "Corridor", reference: str, *, ask: bool) -> bool:
    """Then this is a replay after a restore, which must be let in so that its money is booked."""
    if ask:  # No worker may have read the network yet.
        with suppress(BridgeError, CorridorError):
            await shard.rails.bridge.follower.catch_up()
    async with shard.database.connect() as connection:
        return bool(await payments_under(connection, reference))
