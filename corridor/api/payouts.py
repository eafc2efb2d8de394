"""/v1/payouts"""

from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import Query, Request
from pydantic import BaseModel, Field

from corridor.api.guard import App, Cursor, IdempotencyKey, Limit, corridor_of, first_answer, key_of, resource
from corridor.api.recipients import Destination, MaskedDestination
from corridor.api.shapes import (
    Amount,
    Approval,
    Body,
    CustomerName,
    Entry,
    Moment,
    PageOf,
    RouteName,
    Step,
    example,
)
from corridor.errors import CorridorError
from corridor.payouts import cancelling, details, supplying, views
from corridor.payouts.creation import PayoutRequest, place_payout
from corridor.payouts.outcomes import Outcome
from corridor.payouts.recipients import destination_of
from corridor.saga import Status

routes = resource("payouts")

Fields = Annotated[
    dict[str, str],
    Field(description="By their SEP-9 names. A file is a data: URL.", examples=[{"city": "León"}]),
]
_WITH_FILES = {"x-most-bytes": 2 * details.MOST_FILE_TEXT + 1_000_000}


class NewRecipient(Destination):
    fields: Fields = Field(default_factory=dict)


class Sender(Body):
    """The person whom the customer pays for."""

    name: str | None = None
    id: str | None = Field(default=None, description="Your own, to tell namesakes apart.")
    fields: Fields = Field(default_factory=dict)


class NewPayout(Body):
    """Give `amount` or `quote`, and `recipient` or `recipient_id`."""

    model_config = example(
        customer="acme",
        route="mxn",
        amount="100.00",
        recipient={"name": "Any Recipient", "account": "723123456682660854"},
    )

    customer: CustomerName
    route: RouteName
    amount: Amount | None = Field(default=None, description="What is sent on Stellar. The fee comes on top.")
    quote: str | None = None
    min_receive: Amount | None = Field(
        default=None, description="Refuse it unless this much is sure to arrive."
    )
    recipient: NewRecipient | None = None
    recipient_id: str | None = None
    sender: Sender | None = None
    metadata: dict[str, str] = Field(default_factory=dict)


class Supplied(Body):
    model_config = example(recipient={"birth_date": "1990-01-31"})

    recipient: Fields = Field(default_factory=dict)
    sender: Fields = Field(default_factory=dict)
    transaction: Fields = Field(default_factory=dict)


class Return(BaseModel):
    id: str
    status: Status


class Payout(BaseModel):
    id: str
    key: str = Field(examples=["invoice-1"])
    customer: CustomerName
    route: RouteName
    status: Status = Field(description="How far its saga has got.")
    outcome: Outcome = Field(description="How it came out for the customer.")
    reason: str | None
    waiting_for: str | None
    missing_fields: dict[str, list[str]] | None
    approval: Approval | None
    reference: str
    asset: str = Field(examples=["USDC"])
    amount: Amount
    fee: Amount
    currency: str = Field(examples=["MXN"])
    rate: Literal["firm", "indicative"]
    min_receive: Amount | None
    expected_amount: Amount | None
    delivered_amount: Amount | None
    recipient: MaskedDestination | None
    sender: str | None
    metadata: dict[str, str] | None
    anchor: str
    order: str | None = Field(description="The anchor's id for it.")
    its_return: Return | None = Field(alias="return")
    steps: list[Step]
    created_at: datetime
    updated_at: datetime


class Transaction(BaseModel):
    kind: str = Field(examples=["funding"])
    hash: str | None
    to: str
    amount: Amount


class PayoutWithTrail(Payout):
    transactions: list[Transaction]
    entries: list[Entry]


class Cancellation(PayoutWithTrail):
    cancellation: Literal["cancelled", "too_late", "pending"] = Field(
        description="`pending`: it is not known yet. The request stands, and workers see it through."
    )


@routes.post("/payouts", status_code=201, response_model=Payout)
async def create_payout(request: Request, key: IdempotencyKey, payout: NewPayout) -> Any:
    """Screens it and holds its funds. A repeat gets this same answer, with `Idempotent-Replayed: true`."""
    app, requester = corridor_of(request), key_of(request).vouches_for  # Dependencies would cost more.
    if payout.recipient and payout.recipient_id is None:
        to = dict(payout.recipient)
        to["recipient_fields"] = to.pop("fields")
    elif payout.recipient_id is not None and not payout.recipient:
        to = await destination_of(
            app, payout.recipient_id, customer=payout.customer, route=payout.route, key=key
        )
    else:
        raise CorridorError("give either a recipient or a recipient_id")
    if payout.sender:
        to |= {
            "sender": payout.sender.name,
            "sender_id": payout.sender.id,
            "sender_fields": payout.sender.fields,
        }
    asked = PayoutRequest(
        customer=payout.customer,
        route=payout.route,
        key=key,
        amount=payout.amount,
        quote=payout.quote,
        min_receive=payout.min_receive,
        metadata=payout.metadata,
        **to,
    )
    accepted = await place_payout(app, asked, requester=requester)
    return first_answer(views.as_accepted(accepted), is_new=accepted.is_new)


@routes.get("/payouts", response_model=PageOf[Payout])
async def list_payouts(
    app: App,
    customer: str | None = None,
    route: str | None = None,
    status: Status | None = None,
    outcome: Outcome | None = None,
    key: str | None = None,
    after: Moment | None = None,
    until: Moment | None = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Any:
    """Newest first. `after` and `until` go by when they were created."""
    wanted = views.PayoutFilter(customer, route, status, outcome, key, after, until)
    return await views.list_payouts(app, wanted, limit=limit, cursor=cursor)


@routes.get("/payouts/{id}", response_model=PayoutWithTrail)
async def get_payout(app: App, id: str) -> Any:
    return await views.get_payout(app, id)


@routes.post("/payouts/{id}/cancel", response_model=Cancellation)
async def cancel_payout(
    app: App,
    id: str,
    wait: Annotated[float, Query(ge=0, le=60, description="Seconds to wait for the answer.")] = 10,
) -> Any:
    """Stops it unless its anchor has been funded. Repeating this changes nothing, so it needs no key."""
    return await cancelling.cancel_payout(app, id, wait_seconds=wait, drive=False)


@routes.post("/payouts/{id}/details", response_model=PayoutWithTrail, openapi_extra=_WITH_FILES)
async def supply_details(app: App, id: str, supplied: Supplied) -> Any:
    """Gives the anchor the `missing_fields`. Where the money goes cannot be changed."""
    await supplying.supply_details(app, id, **dict(supplied))
    return await views.get_payout(app, id)
