"""Payout files over HTTP: upload, look, confirm, follow."""

from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import Query, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from corridor.api.guard import App, Cursor, IdempotencyKey, Key, Limit, resource
from corridor.api.shapes import Amount, PageOf
from corridor.batches import service
from corridor.batches.sheets import MOST_BYTES
from corridor.batches.views import find_batch
from corridor.operators.once import once

routes = resource("batches")

_SAMPLE = "key,customer,route,amount,name,account\ninvoice-1,acme,mxn,100,Any Recipient,723123456682660854\n"
_FILE = {
    "required": True,
    "description": "The file itself, CSV in UTF-8 or xlsx. Its content tells which.",
    "content": {
        "text/csv": {"schema": {"type": "string"}, "example": _SAMPLE},
        "application/octet-stream": {"schema": {"type": "string", "format": "binary"}},
    },
}


class RouteTotal(BaseModel):
    route: str = Field(examples=["mxn"])
    asset: str = Field(examples=["USDC"])
    payouts: int = Field(examples=[120])
    amount: Amount
    fee: Amount
    total: Amount


class FileFinding(BaseModel):
    row: int | None = Field(description="As a spreadsheet numbers it. Null for the whole file.", examples=[7])
    column: str | None = Field(description="Null for the whole row.", examples=["amount"])
    message: str = Field(examples=["it is empty"])


class BatchSummary(BaseModel):
    id: UUID
    file_name: str = Field(examples=["january.csv"])
    status: Literal["invalid", "ready", "paying", "completed", "cancelled", "expired"] = Field(
        description="`completed`: each row has its payout, or was refused. The payouts then run on."
    )
    rows: int = Field(examples=[120])
    existing: int = Field(description="Rows whose payout existed already, and which are not paid again.")
    needs_approval: int = Field(description="Rows that will wait for a second person.")
    waiting: int = Field(description="Rows whose payout is yet to be created.")
    created: int
    refused: int = Field(description="Rows that passed the check, and were refused when their turn came.")
    waiting_for: str | None
    totals: list[RouteTotal] = Field(description="Of the rows that did not exist.")
    error_count: int
    warning_count: int
    uploaded_by: str | None
    confirmed_by: str | None
    created_at: datetime
    expires_at: datetime | None = Field(description="Unless it is confirmed.")
    finished_at: datetime | None


class Batch(BatchSummary):
    errors: list[FileFinding] = Field(description="The first 1,000.")
    warnings: list[FileFinding] = Field(description="The first 1,000.")


class BatchRow(BaseModel):
    row: int = Field(examples=[2])
    key: str = Field(examples=["invoice-1"])
    customer: str = Field(examples=["acme"])
    route: str = Field(examples=["mxn"])
    amount: Amount
    fee: Amount
    name: str | None = Field(
        description="The recipient's. Null, as is `account`, if the row is `not_created`.",
        examples=["Any Recipient"],
    )
    account: str | None = Field(examples=["**************0854"])
    existed: bool
    payout_id: UUID | None
    status: str = Field(
        description="Its payout's; or else `waiting`, `not_created`, or `unknown` while its shard is down.",
        examples=["completed"],
    )
    outcome: str | None = Field(examples=["delivered"])
    reason: str | None


@routes.post(
    "/batches",
    status_code=201,
    response_model=Batch,
    openapi_extra={"x-most-bytes": MOST_BYTES, "requestBody": _FILE},
)
async def upload_batch(
    app: App, key: Key, request: Request, file_name: Annotated[str, Query(max_length=200)] = "upload"
) -> Any:
    """Check every row, and pay nothing yet. A file with an error gives a batch whose status is `invalid`."""
    return await service.upload_batch(app, file_name, await request.body(), key.vouches_for)


@routes.get("/batches", response_model=PageOf[BatchSummary])
async def list_batches(app: App, limit: Limit = 100, cursor: Cursor = None) -> Any:
    """Newest first."""
    return await service.list_batches(app, limit=limit, cursor=cursor)


@routes.get("/batches/{batch_id}", response_model=Batch)
async def get_batch(app: App, batch_id: UUID) -> Any:
    return await service.get_batch(app, str(batch_id))


@routes.post("/batches/{batch_id}/confirm", response_model=Batch)
async def confirm_batch(app: App, key: Key, batch_id: UUID, once_by: IdempotencyKey) -> Any:
    """Have workers create its payouts. If a row needs approval, only its uploader may."""
    return await once(
        app.shards.any_from(app),
        once_by,
        ["batch.confirm", batch_id],
        lambda: service.confirm_batch(app, str(batch_id), key.vouches_for),
    )


@routes.post("/batches/{batch_id}/cancel", response_model=Batch)
async def cancel_batch(app: App, key: Key, batch_id: UUID) -> Any:
    """Create no more of its payouts. Those that exist go on."""
    return await service.cancel_batch(app, str(batch_id), key.vouches_for)


@routes.get("/batches/{batch_id}/errors", response_model=PageOf[FileFinding])
async def list_batch_errors(app: App, batch_id: UUID, limit: Limit = 100, cursor: Cursor = None) -> Any:
    """By row. They are kept for a day."""
    return await service.list_errors(app, str(batch_id), limit=limit, cursor=cursor)


@routes.get("/batches/{batch_id}/rows", response_model=PageOf[BatchRow])
async def list_batch_rows(app: App, batch_id: UUID, limit: Limit = 100, cursor: Cursor = None) -> Any:
    """In the file's order, each with how its payout stands now."""
    return await service.list_rows(app, str(batch_id), limit=limit, cursor=cursor)


@routes.get(
    "/batches/{batch_id}/results",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
)
async def export_batch_results(app: App, batch_id: UUID) -> StreamingResponse:
    """All of its rows, or else of its errors, as CSV."""
    await find_batch(app, str(batch_id))  # Once the answer has begun, it cannot be a refusal.
    headers = {"content-disposition": f'attachment; filename="batch-{batch_id}.csv"'}
    return StreamingResponse(service.results_csv(app, str(batch_id)), media_type="text/csv", headers=headers)
