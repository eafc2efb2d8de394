"""/v1/transfers"""

from datetime import datetime
from typing import Annotated, Any

from fastapi import Query
from pydantic import BaseModel, Field

from corridor.api.guard import App, Cursor, IdempotencyKey, Key, Limit, first_answer, resource
from corridor.api.shapes import Amount, Approval, Body, Entry, PageOf, Step
from corridor.saga import Status
from corridor.transfers import views
from corridor.transfers.creation import TransferRequest, start_transfer
from corridor.transfers.states import State

routes = resource("transfers")


class NewTransfer(Body):
    source: str = Field(alias="from", examples=["acme"])
    destination: str = Field(alias="to", examples=["globex"])
    amount: Amount
    asset: str | None = Field(default=None, description="Its code, if there are several.")


class Transfer(BaseModel):
    id: str
    key: str
    source: str = Field(alias="from")
    destination: str = Field(alias="to")
    status: Status
    state: State
    reason: str | None
    waiting_for: str | None
    approval: Approval | None
    reference: str
    asset: str
    amount: Amount
    steps: list[Step]
    created_at: datetime
    updated_at: datetime


class TransferWithEntries(Transfer):
    entries: list[Entry]


@routes.post("/transfers", status_code=201, response_model=Transfer)
async def create_transfer(app: App, key: Key, once: IdempotencyKey, transfer: NewTransfer) -> Any:
    """Between two customers, without a fee. A worker screens it and takes the money, or ends it ABORTED."""
    started = await start_transfer(
        app, TransferRequest(key=once, **dict(transfer)), requester=key.vouches_for
    )
    return first_answer(views.as_started(started), is_new=started.is_new)


@routes.get("/transfers", response_model=PageOf[Transfer])
async def list_transfers(
    app: App,
    source: Annotated[str | None, Query(alias="from")] = None,
    destination: Annotated[str | None, Query(alias="to")] = None,
    state: State | None = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Any:
    """Newest first."""
    return await views.list_transfers(
        app, source=source, destination=destination, state=state, limit=limit, cursor=cursor
    )


@routes.get("/transfers/{id}", response_model=TransferWithEntries)
async def get_transfer(app: App, id: str) -> Any:
    return await views.get_transfer(app, id)
