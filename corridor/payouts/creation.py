"""Creating a payout: everything that can be refused at once is refused here, with nothing stored."""

from dataclasses import dataclass, field

from sqlalchemy import text

from anchors import Recipient
from corridor.app import Corridor
from corridor.customers import customer_name, require_customer
from corridor.errors import CorridorError
from corridor.payouts.account_numbers import check_account, compact
from corridor.payouts.saga import OFF_HUB_STEPS, PAYOUT
from corridor.payouts.terms import Terms
from corridor.saga import SagaExists
from corridor.settings import Settings
from corridor.text import one_line
from ledger import MAX_AMOUNT, format_amount, parse_amount
from ledger.batching import Write

_INSERT = """
    insert into payouts (id, customer, key, request_fingerprint, recipient)
    select id, customer, key, request_fingerprint, recipient from jsonb_populate_recordset(null::payouts, %s)
"""


@dataclass(frozen=True, kw_only=True)
class PayoutRequest:
    customer: str
    route: str
    amount: str  # What is sent on Stellar. The fee comes on top.
    key: str
    name: str = field(repr=False)
    account: str = field(repr=False)
    bank_code: str | None = field(default=None, repr=False)


async def create_payout(app: Corridor, request: PayoutRequest) -> str:
    """Hold the funds and return the payout's id. The same request again returns the same id."""
    customer = customer_name(request.customer)
    key = one_line(request.key, "the idempotency key", most=255)
    amount = parse_amount(request.amount)
    name = one_line(" ".join(request.name.split()), "the recipient's name", most=140)
    details = name, compact(request.account), compact(request.bank_code or "") or None
    if not "".join(filter(None, [request.route, *details])).isprintable():
        raise CorridorError("the route or the recipient's account has a control or invisible character in it")

    recipient = Recipient(app.identities.number("recipient", *details), *details)
    reference = app.identities.reference("payout", customer, key)
    payout_id = app.identities.saga_id(reference)
    fingerprint = app.identities.digest("request", request.route, amount, *details).hex()
    try:
        terms = _agree_terms(app.settings, reference, customer, request.route, amount)
        check_account(terms.currency, recipient.account, recipient.bank_code)
        async with app.database.connect() as connection:
            await require_customer(connection, customer)
        row = {"id": payout_id, "customer": customer, "key": key, "request_fingerprint": fingerprint}
        await app.engine.start(
            PAYOUT,
            payout_id,
            vars(terms),
            without=() if terms.leaves_hub else OFF_HUB_STEPS,
            deadline_seconds=app.settings.routes[terms.route].fund_within_seconds,
            writes=[Write(_INSERT, row | {"recipient": recipient})],
        )
    except (SagaExists, CorridorError):
        # A repeat gets the first answer, even if its route has changed or gone since.
        async with app.database.connect() as connection:
            sql = text("select request_fingerprint from payouts where id = :id")
            first = await connection.scalar(sql, {"id": payout_id})
        if first is None:
            raise
        if first != fingerprint:
            raise CorridorError(
                f"the key {key!r} was already used for a different payout, {payout_id}"
            ) from None
    return str(payout_id)


def _agree_terms(settings: Settings, reference: str, customer: str, route_name: str, amount: int) -> Terms:
    route = settings.route(route_name)
    if amount < route.min_amount:
        raise CorridorError(f"the amount is below the route's minimum of {format_amount(route.min_amount)}")
    if amount > route.max_amount:
        raise CorridorError(f"the amount is above the route's maximum of {format_amount(route.max_amount)}")
    if amount + route.fee > MAX_AMOUNT:
        raise CorridorError(
            f"the amount with its fee is above Stellar's maximum of {format_amount(MAX_AMOUNT)}"
        )
    return Terms(
        reference=reference,
        customer=customer,
        route=route_name,
        asset=settings.asset(route.asset),
        amount=amount,
        fee=route.fee,
        currency=route.currency,
        anchor=route.anchor,
        leaves_hub=route.leaves_hub,
        deadline_seconds=route.deadline_seconds,
    )
