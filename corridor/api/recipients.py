"""/v1/recipients"""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from corridor.api.guard import App, Cursor, Limit, resource
from corridor.api.shapes import Body, CustomerName, PageOf, RouteName
from corridor.payouts import recipients

routes = resource("recipients")


class Destination(Body):
    name: str = Field(examples=["Any Recipient"])
    account: str = Field(
        examples=["723123456682660854"], description="A CLABE, NUBAN, IBAN, PIX key or mobile number."
    )
    bank_code: str | None = Field(
        default=None, description="A NUBAN's bank, an IBAN's BIC, or a mobile money provider."
    )


class NewRecipient(Destination):
    customer: CustomerName
    route: RouteName


class MaskedDestination(BaseModel):
    name: str
    account: str = Field(examples=["**************0854"])
    bank_code: str | None


class Recipient(MaskedDestination):
    id: str
    customer: str
    route: str
    created_at: datetime


@routes.post("/recipients", status_code=201, response_model=Recipient)
async def save_recipient(app: App, recipient: NewRecipient) -> Any:
    """Checks the account and saves it. However the same one is written, it gets the same id."""
    return await recipients.save_recipient(app, **dict(recipient))


@routes.get("/recipients", response_model=PageOf[Recipient])
async def list_recipients(app: App, customer: str, limit: Limit = 100, cursor: Cursor = None) -> Any:
    """One customer's, newest first."""
    return await recipients.list_recipients(app, customer, limit=limit, cursor=cursor)


@routes.get("/recipients/{id}", response_model=Recipient)
async def get_recipient(app: App, id: str) -> Any:
    return await recipients.get_recipient(app, id)


@routes.delete("/recipients/{id}", response_model=Recipient)
async def delete_recipient(app: App, id: str) -> Any:
    """Payouts to it are not touched."""
    return await recipients.delete_recipient(app, id)
