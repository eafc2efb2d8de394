"""/v1/routes and /v1/quotes"""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from corridor.api.guard import App, resource
from corridor.api.recipients import Destination
from corridor.api.shapes import Amount, Body, PageOf, RouteName, example
from corridor.errors import CorridorError
from corridor.payouts.offers import list_routes, quote_for

routes = resource("routes")
quotes = resource("quotes")


class Route(BaseModel):
    name: RouteName
    asset: str = Field(examples=["USDC"])
    currency: str = Field(examples=["MXN"])
    method: str = Field(examples=["clabe"])
    country: str | None
    fee: Amount
    fee_percent: Amount
    min_amount: Amount
    max_amount: Amount
    simulated: bool = Field(description="It leaves Stellar by a leg that is only simulated.")
    paused: bool = Field(description="It refuses new payouts.")


class QuoteRequest(Body):
    """Give either `amount` or `receive`. A SEP-6 anchor's quote is firm only for a known recipient."""

    model_config = example(route="mxn", amount="100.00")

    route: RouteName
    amount: Amount | None = None
    receive: Amount | None = None
    customer: str | None = None
    recipient: Destination | None = None


class Quote(BaseModel):
    route: str
    anchor: str
    asset: str
    amount: Amount
    fee: Amount
    total: Amount
    currency: str
    receive: Amount | None
    rate: Literal["firm", "indicative"]
    expires_at: datetime | None
    quote: str | None = Field(description="If it is firm: give this with the payout.")


@routes.get("/routes", response_model=PageOf[Route], name="list_routes")
async def get_routes(app: App) -> Any:
    return {"data": await list_routes(app), "next_cursor": None}


@quotes.post("/quotes", response_model=Quote)
async def create_quote(app: App, asked: QuoteRequest) -> Any:
    """What a payout would be charged, and what would arrive. Nothing is stored or held."""
    if asked.recipient and asked.customer is None:
        raise CorridorError("a recipient needs its customer")
    recipient = dict(asked.recipient) if asked.recipient else {}
    return await quote_for(
        app,
        route=asked.route,
        amount=asked.amount,
        receive=asked.receive,
        customer=asked.customer,
        **recipient,
    )
