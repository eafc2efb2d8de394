"""/v1/reconciliation"""

from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import Path
from pydantic import BaseModel, ConfigDict, Field

from corridor.api.guard import App, Cursor, IdempotencyKey, Key, Limit, resource
from corridor.api.shapes import Amount, Body, Decided, PageOf, Reason, example
from corridor.operators.decisions import decide
from corridor.reconciling import views
from corridor.reconciling.resolving import ResolveBreak, show_break
from corridor.reconciling.starting import start_runs

routes = resource("reconciliation", "/v1/reconciliation")

Number = Annotated[int, Path(ge=1, lt=2**53)]
BreakStatus = Literal["open", "closed", "resolved"]


class NewRun(Body):
    full: bool = Field(default=False, strict=True, description="Read and check everything again.")


class Run(BaseModel):
    run: int
    started_at: datetime
    ended_at: datetime | None
    full: bool
    status: Literal["running", "interrupted", "clean", "breaks", "incomplete"]
    ledger: int | None = Field(description="The last Stellar ledger that it read.")
    open_breaks: int | None
    seal: str | None


class RunWithSummary(Run):
    summary: dict[str, Any] | None = Field(
        description="As in `corridor reconcile --json`, without the lists."
    )


class Started(BaseModel):
    runs: list[Run] = Field(description="One for each shard.")


class Break(BaseModel):
    model_config = ConfigDict(extra="allow")

    id: int
    kind: str = Field(examples=["missing_in_books"])
    status: BreakStatus
    amount: Amount | None
    asset: str | None
    since: datetime
    payout: str | None
    transaction: str | None
    cause: str
    action: str


class BreakResolution(Body):
    """With a reason alone, nothing is booked."""

    model_config = example(reason="ticket 4411", customer="acme")

    reason: Reason
    customer: str | None = Field(default=None, description="Assign the deposit to this customer.")
    account: Literal["capital", "losses"] | None = Field(default=None, description="Or to the company.")
    book: bool = Field(
        default=False, strict=True, description="Book what the network shows and the books lack."
    )


@routes.post("/runs", status_code=202, response_model=Started)
async def start_reconciliation(app: App, asked: NewRun) -> Any:
    """It goes on in this server. Read the run until its status is no longer `running`."""
    return {"runs": [await views.get_run(app, each) for each in await start_runs(app, full=asked.full)]}


@routes.get("/runs", response_model=PageOf[Run])
async def list_runs(app: App, limit: Limit = 100, cursor: Cursor = None) -> Any:
    """Newest first."""
    return await views.list_runs(app, limit=limit, cursor=cursor)


@routes.get("/runs/{id}", response_model=RunWithSummary)
async def get_run(app: App, id: Number) -> Any:
    return await views.get_run(app, id)


@routes.get("/breaks", response_model=PageOf[Break])
async def list_breaks(
    app: App, status: BreakStatus | None = None, limit: Limit = 100, cursor: Cursor = None
) -> Any:
    """Oldest first."""
    return await views.list_breaks(app, status, limit=limit, cursor=cursor)


@routes.get("/breaks/{id}", response_model=Break)
async def get_break(app: App, id: Number) -> Any:
    return await show_break(app, id)


@routes.post("/breaks/{id}/resolve", response_model=Decided)
async def resolve_break(app: App, key: Key, once: IdempotencyKey, id: Number, asked: BreakResolution) -> Any:
    """In the name of whoever made the API key. Under the two-person rule this makes a proposal."""
    action = ResolveBreak(id=id, **asked.model_dump(exclude={"reason"}))
    return await decide(app, key.vouches_for, action, asked.reason, key=once)
