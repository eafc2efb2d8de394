"""`/v1/webhooks` and `/v1/webhook-deliveries`"""

from datetime import datetime
from typing import Annotated, Any

from fastapi import Path
from pydantic import BaseModel, Field, StrictBool, StrictInt

from corridor.api.events import EVENT_ID, PAYOUT_ID, Filter
from corridor.api.guard import App, Cursor, Key, Limit, resource
from corridor.api.shapes import Body, Moment, PageOf, only_if_any
from corridor.paging import Page
from corridor.webhooks import actions, endpoints, views

routes = resource("webhooks")

_ENDPOINT_ID = "e3b5a1c2-4d6f-4a89-b0c1-7f2e9d8a6b54"

EndpointId = Annotated[str, Path(examples=[_ENDPOINT_ID])]
DeliveryId = Annotated[int, Path(ge=1, le=2**53, examples=[1])]
Url = Annotated[str, Field(examples=["https://example.com/webhooks"])]
Types = Annotated[list[Filter], Field(min_length=1, max_length=100, examples=[["payout.*"]])]


class NewEndpoint(Body):
    url: Url
    types: Types = Field(default=["*"])


class EndpointChange(Body):
    """What is left out stays as it is."""

    url: Url | None = None
    types: Types | None = None
    enabled: StrictBool | None = Field(default=None, description="While it is false, deliveries wait.")


class Rotation(Body):
    overlap_seconds: StrictInt = Field(
        default=actions.USUAL_OVERLAP_SECONDS,
        ge=0,
        le=actions.LONGEST_OVERLAP_SECONDS,
        description="For this long, requests are signed with the secret before as well.",
    )


class FailedSince(Body):
    since: Moment = Field(examples=["2027-01-31T18:00:00Z"], description="Of the event's publication.")


class Endpoint(BaseModel):
    id: str = Field(examples=[_ENDPOINT_ID])
    url: Url
    types: list[str] = Field(examples=[["payout.*"]])
    enabled: bool
    created_at: datetime
    old_secret_until: datetime | None = Field(description="When the last rotation's overlap ends.")


class EndpointWithSecret(Endpoint):
    secret: str = Field(examples=["whsec_…"], description="Shown this once.")


class DeletedEndpoint(BaseModel):
    id: str = Field(examples=[_ENDPOINT_ID])
    deleted: bool


class DeliveryAttempt(BaseModel):
    at: datetime = Field(description="When it ended.")
    status: int | None = Field(examples=[503], description="Null if there was no answer.")
    cause: str | None = Field(examples=["status 503"], description="Null if it succeeded.")
    milliseconds: int = Field(examples=[41])


class Delivery(BaseModel):
    id: int = Field(examples=[1])
    endpoint: str = Field(examples=[_ENDPOINT_ID])
    event: str = Field(examples=[EVENT_ID])
    type: str = Field(examples=["payout.delivered"])
    subject: str = Field(examples=[PAYOUT_ID])
    status: views.Status
    created_at: datetime
    next_attempt_at: datetime | None
    attempts: list[DeliveryAttempt] = Field(description="The latest 20, oldest first.")


class Requeued(BaseModel):
    queued: int = Field(examples=[12])
    unreachable_shards: list[int] | None = only_if_any("Theirs were not queued: ask again later.")


@routes.post("/webhooks", status_code=201, response_model=EndpointWithSecret)
async def create_webhook(app: App, key: Key, body: NewEndpoint) -> Any:
    """It gets the events that happen from now on."""
    return await actions.CreateEndpoint(**dict(body)).by_key(app, key.vouches_for)


@routes.get("/webhooks", response_model=PageOf[Endpoint])
async def list_webhooks(app: App) -> Any:
    """All of them, oldest first."""
    return Page(await endpoints.list_endpoints(app), None)


@routes.get("/webhooks/{id}", response_model=Endpoint)
async def show_webhook(app: App, id: EndpointId) -> Any:
    return await endpoints.get_endpoint(app, id)


@routes.patch("/webhooks/{id}", response_model=Endpoint)
async def change_webhook(app: App, key: Key, id: EndpointId, body: EndpointChange) -> Any:
    return await actions.ChangeEndpoint(id=id, **dict(body)).by_key(app, key.vouches_for)


@routes.delete("/webhooks/{id}", response_model=DeletedEndpoint)
async def delete_webhook(app: App, key: Key, id: EndpointId) -> Any:
    """Its deliveries go with it. The events stay."""
    return await actions.DeleteEndpoint(id=id).by_key(app, key.vouches_for)


@routes.post("/webhooks/{id}/rotate", response_model=EndpointWithSecret)
async def rotate_webhook_secret(app: App, key: Key, id: EndpointId, body: Rotation | None = None) -> Any:
    return await actions.RotateSecret(id=id, **dict(body or {})).by_key(app, key.vouches_for)


@routes.post("/webhooks/{id}/redeliver", response_model=Requeued)
async def redeliver_failed(app: App, key: Key, id: EndpointId, body: FailedSince) -> Any:
    """Queue again the deliveries that have run out of retries."""
    return await actions.RedeliverFailed(id=id, since=body.since.isoformat()).by_key(app, key.vouches_for)


@routes.get("/webhooks/{id}/deliveries", response_model=PageOf[Delivery])
async def list_deliveries(
    app: App, id: EndpointId, status: views.Status | None = None, limit: Limit = 100, cursor: Cursor = None
) -> Any:
    """Newest first."""
    return await views.list_deliveries(app, id, status=status, limit=limit, cursor=cursor)


@routes.get("/webhook-deliveries/{id}", response_model=Delivery)
async def show_delivery(app: App, id: DeliveryId) -> Any:
    return await views.get_delivery(app, id)


@routes.post("/webhook-deliveries/{id}/redeliver", response_model=Delivery)
async def redeliver(app: App, key: Key, id: DeliveryId) -> Any:
    """Send it now, whatever became of it, with all its retries again."""
    return await actions.Redeliver(delivery=id).by_key(app, key.vouches_for)
