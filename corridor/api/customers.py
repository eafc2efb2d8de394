"""/v1/customers"""

from datetime import datetime
from typing import Annotated, Any

from fastapi import Path
from pydantic import BaseModel, Field

from corridor import books, customers
from corridor.api.guard import App, Cursor, Limit, resource
from corridor.api.shapes import Amount, Body, Moment, PageOf, only_if_any
from corridor.errors import NotFound

routes = resource("customers")

Name = Annotated[str, Path(examples=["acme"])]


class NewCustomer(Body):
    name: str = Field(examples=["acme"], description="It never changes.")
    shard: int | None = Field(default=None, ge=0, strict=True, description="By default, the name picks one.")


class Balance(BaseModel):
    asset: str = Field(examples=["USDC"])
    issuer: str
    available: Amount
    hold: Amount


class Balances(BaseModel):
    balances: list[Balance]


class Limits(BaseModel):
    asset: str
    per_payout: Amount | None
    per_day: Amount | None
    approval_above: Amount | None
    sent_today: Amount


class DepositInstructions(BaseModel):
    """Pay `address`; or, from a wallet without muxed addresses, `account` with the memo."""

    address: str
    account: str
    memo_type: str
    memo: str


class ListedCustomer(BaseModel):
    name: str = Field(examples=["acme"])
    shard: int | None = only_if_any("Where there are several.")
    created_at: datetime
    frozen: bool


class Customer(ListedCustomer):
    deposit: DepositInstructions | None
    balances: list[Balance]
    limits: list[Limits]


class StatementLine(BaseModel):
    entry_id: int
    booked_at: datetime
    happened_at: datetime
    kind: str = Field(examples=["reserve"])
    reference: str = Field(description="The payout's or the transfer's, or a deposit's operation.")
    amount: Amount
    balance: Amount


@routes.post("/customers", status_code=201, response_model=Customer)
async def create_customer(app: App, customer: NewCustomer) -> Any:
    created = await customers.create_customer(app, customer.name, shard=customer.shard)
    return await customers.show_customer(app, created.name)


@routes.get("/customers", response_model=PageOf[ListedCustomer])
async def list_customers(app: App, limit: Limit = 100, cursor: Cursor = None) -> Any:
    """By name."""
    return await customers.list_customers(app, limit=limit, cursor=cursor)


@routes.get("/customers/{name}", response_model=Customer)
async def get_customer(app: App, name: Name) -> Any:
    return await customers.show_customer(app, name)


@routes.get("/customers/{name}/balances", response_model=Balances)
async def get_balances(app: App, name: Name, as_of: Moment | None = None) -> Any:
    return {"balances": customers.balances_shown(await customers.get_customer(app, name, at=as_of))}


@routes.get("/customers/{name}/deposit-instructions", response_model=DepositInstructions)
async def get_deposit_instructions(app: App, name: Name) -> Any:
    if instructions := await customers.deposit_instructions(app, await customers.get_customer(app, name)):
        return instructions
    raise NotFound("there is no treasury yet: run `corridor init`")


@routes.get("/customers/{name}/statement", response_model=PageOf[StatementLine])
async def get_statement(
    app: App,
    name: Name,
    asset: str | None = None,
    after: Moment | None = None,
    until: Moment | None = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Any:
    """What has changed the available balance, newest first. `asset` is needed if there are several."""
    return await books.statement_page(app, name, asset, after=after, until=until, limit=limit, cursor=cursor)
