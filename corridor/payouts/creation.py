"""Creating a payout: everything that can be refused at once is refused here, with nothing stored."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal

from sqlalchemy import text

from anchors import Method, Recipient, Sender
from bridge import BridgeError
from corridor.app import Corridor
from corridor.customers import customer_name, require_customer
from corridor.errors import CorridorError
from corridor.payouts.account_numbers import normalise
from corridor.payouts.details import Details, typed_fields
from corridor.payouts.quotes import Offer, check_limits, parse_local_amount, read_offer
from corridor.payouts.saga import OFF_HUB_STEPS, PAYOUT
from corridor.payouts.terms import Terms
from corridor.saga import SagaExists
from corridor.text import one_line
from corridor.trail import payments_under
from ledger import format_amount, parse_amount
from ledger.batching import Write

_INSERT = """
    insert into payouts (id, customer, key, request_fingerprint, details)
    select id, customer, key, request_fingerprint, details from jsonb_populate_recordset(null::payouts, %s)
"""
_FIRST = """
    select request_fingerprint, input ->> 'method' as method, input ->> 'country' as country
    from payouts join sagas using (id) where id = cast(:id as uuid)
"""


@dataclass(frozen=True, kw_only=True)
class PayoutRequest:
    customer: str
    route: str
    amount: str | None = None  # What is sent on Stellar; the fee comes on top. A quote has it already.
    key: str
    name: str = field(repr=False)
    account: str = field(repr=False)
    bank_code: str | None = field(default=None, repr=False)
    quote: str | None = None
    min_receive: str | None = None
    sender: str | None = field(default=None, repr=False)
    sender_id: str | None = field(default=None, repr=False)  # The customer's own, to tell namesakes apart.
    recipient_fields: Mapping[str, str] = field(default_factory=dict, repr=False)
    sender_fields: Mapping[str, str] = field(default_factory=dict, repr=False)
    metadata: Mapping[str, str] = field(default_factory=dict, repr=False)


async def create_payout(app: Corridor, request: PayoutRequest) -> str:
    """Hold the funds and return the payout's id. The same request again returns the same id."""
    customer = customer_name(request.customer)
    key = one_line(request.key, "the idempotency key", most=255)
    offer = read_offer(app, request.quote) if request.quote else None
    amount, floor = _price(request, offer)
    reference = app.identities.reference("payout", customer, key)
    payout_id = str(app.identities.saga_id(reference))

    def fingerprint(details: Details) -> str:
        return app.identities.digest(
            "request", request.route, amount, floor and f"{floor.normalize():f}", details
        ).hex()

    try:
        terms = _agree_terms(app, reference, customer, request.route, amount, floor, offer)
        details = _details(app, customer, request, terms.method, terms.country)
        async with app.database.connect() as connection:
            await require_customer(connection, customer)
        if offer and offer.quote["expires_at"] <= time.time() and not await _has_moved(app, reference):
            raise CorridorError("the quote has expired: ask for a new one")
        row = {"id": payout_id, "customer": customer, "key": key, "request_fingerprint": fingerprint(details)}
        await app.engine.start(
            PAYOUT,
            payout_id,
            vars(terms),
            without=() if terms.leaves_hub else OFF_HUB_STEPS,
            deadline_seconds=app.settings.route(terms.route).fund_within_seconds,
            writes=[Write(_INSERT, row | {"details": app.details.sealed(payout_id, details)})],
        )
    except (SagaExists, CorridorError):
        # A repeat gets the first answer, even if its route has changed or gone since.
        async with app.database.connect() as connection:
            first = (await connection.execute(text(_FIRST), {"id": payout_id})).one_or_none()
        if first is None:
            raise
        with suppress(CorridorError):
            if first.request_fingerprint == fingerprint(
                _details(app, customer, request, Method(first.method), first.country)
            ):
                return payout_id
        raise CorridorError(f"the key {key!r} was already used for a different payout, {payout_id}") from None
    return payout_id


def recipient_of(
    app: Corridor,
    customer: str,
    method: Method,
    country: str | None,
    name: str,
    account: str,
    bank_code: str | None,
) -> Recipient:
    """Each customer has their own record at the anchor, so none can change what another has told it."""
    destination = _name(name, "the recipient's name"), *normalise(method, country, account, bank_code)
    return Recipient(app.identities.number("recipient", customer, *destination), *destination)


def _price(request: PayoutRequest, offer: Offer | None) -> tuple[int, Decimal | None]:
    """What is sent, and the least that must arrive."""
    floor = None if request.min_receive is None else parse_local_amount(request.min_receive)
    if offer is None:
        if request.amount is None:
            raise CorridorError("give an amount, or a quote")
        return parse_amount(request.amount), floor
    if offer.route != request.route or (request.amount and parse_amount(request.amount) != offer.amount):
        raise CorridorError(f"the quote is for {format_amount(offer.amount)} by the route {offer.route}")
    quoted = Decimal(offer.quote["amount_out"])
    if floor and floor > quoted:
        raise CorridorError(f"the quote delivers {quoted:f}, which is less than the least to receive")
    return offer.amount, floor or quoted


def _agree_terms(
    app: Corridor,
    reference: str,
    customer: str,
    route_name: str,
    amount: int,
    floor: Decimal | None,
    offer: Offer | None,
) -> Terms:
    route = app.settings.route(route_name)
    asset, fee, anchors = app.settings.asset(route.asset), check_limits(route, amount), route.anchors
    if offer:
        if (offer.asset, offer.currency) != (asset, route.currency) or offer.anchor not in anchors:
            raise CorridorError("the route has changed since the quote: ask for a new one")
        fee, anchors = offer.fee, [offer.anchor, *anchors]
    return Terms(
        reference=reference,
        customer=customer,
        route=route_name,
        asset=asset,
        amount=amount,
        fee=fee,
        currency=route.currency,
        method=route.method,
        country=route.country,
        anchors=list(dict.fromkeys(anchors)),
        anchor=anchors[0],
        min_receive=f"{floor:f}" if floor else None,
        quote=offer.quote if offer else None,
        leaves_hub=route.leaves_hub,
        deadline_seconds=route.deadline_seconds,
        info_seconds=route.info_seconds,
        return_seconds=route.return_seconds,
    )


def _details(
    app: Corridor, customer: str, request: PayoutRequest, method: Method, country: str | None
) -> Details:
    recipient = recipient_of(app, customer, method, country, request.name, request.account, request.bank_code)
    name = _name(request.sender, "the sender's name") if request.sender else ""
    own_id = one_line(request.sender_id, "the sender's id", most=255) if request.sender_id else None
    sender_id = app.identities.number("sender", customer, own_id, name)
    return Details(
        replace(recipient, fields=typed_fields(request.recipient_fields, "the recipient")),
        Sender(sender_id, name, typed_fields(request.sender_fields, "the sender")),
        transaction={},
        metadata=typed_fields(request.metadata, "the metadata", with_files=False),
    )


def _name(typed: str, what: str) -> str:
    return one_line(" ".join(typed.split()), what, most=140)


async def _has_moved(app: Corridor, reference: str) -> bool:
    """Then this is a replay after a restore, which must be let in so that its money is booked."""
    with suppress(BridgeError, CorridorError):  # No worker may have read the network yet.
        await app.rails.bridge.follower.catch_up()
    async with app.database.connect() as connection:
        return bool(await payments_under(connection, reference))
