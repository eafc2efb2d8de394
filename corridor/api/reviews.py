"""/v1/reviews and /v1/approvals: what waits for a person."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from corridor.api.guard import App, Cursor, IdempotencyKey, Key, Limit, resource
from corridor.api.shapes import Amount, Body, Decided, Moment, PageOf, Reason
from corridor.errors import Conflict
from corridor.operators.decisions import decide
from corridor.review.evidence import show_review
from corridor.review.queue import Filter, page_of_reviews
from corridor.review.resolving import Resolution, Resolve
from corridor.saga import Status
from corridor.screening.approvals import list_waiting

routes = resource("reviews")
approvals = resource("approvals")


class Review(BaseModel):
    id: str
    kind: str = Field(examples=["payout"])
    payout: str | None = Field(description="For a return: the payout that came back.")
    status: Status
    since: datetime
    customer: str | None
    route: str | None
    anchor: str | None
    asset: str
    amount: Amount
    reason: str | None


class Evidence(Review):
    """Beside these it has all that `corridor review show` has."""

    model_config = ConfigDict(extra="allow")

    resolutions: list[Resolution] = Field(description="Those that suit where its money is.")
    unread: list[str] = Field(description="The sources that could not be asked.")


class Resolving(Body):
    resolution: Resolution
    reason: Reason
    refunds: list[str] = Field(default=[], max_length=100, description="Those that do not name their payout.")
    unheard: bool = Field(
        default=False, strict=True, description="Bear a loss although the anchor cannot be asked."
    )


class Waiting(BaseModel):
    id: str
    kind: Literal["payout", "transfer"]
    created_at: datetime
    customer: str
    route: str | None
    asset: str
    amount: Amount
    cause: str
    requester: str | None


@routes.get("/reviews", response_model=PageOf[Review])
async def list_reviews(
    app: App,
    status: Literal["manual_review", "stuck"] | None = None,
    route: str | None = None,
    anchor: str | None = None,
    customer: str | None = None,
    containing: str | None = None,
    after: Moment | None = None,
    until: Moment | None = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Any:
    """Longest waiting first. `containing` looks in the reason."""
    wanted = Filter(status, route, anchor, customer, containing, after, until)
    return await page_of_reviews(app, wanted, limit=limit, cursor=cursor)


@routes.get("/reviews/{id}", response_model=Evidence)
async def get_review(app: App, id: str) -> Any:
    """Our records, the network's, and what the anchor says now."""
    return await show_review(app, id)


@routes.post("/reviews/{id}/resolve", response_model=Decided)
async def resolve_review(app: App, key: Key, once: IdempotencyKey, id: str, asked: Resolving) -> Any:
    """In the name of whoever made the API key. Under the two-person rule this makes a proposal."""
    action = Resolve(resolution=asked.resolution, ids=[id], refunds=asked.refunds, unheard=asked.unheard)
    result = await decide(app, key.vouches_for, action, asked.reason, key=once)
    for cause in result.get("refused", {}).values():
        raise Conflict(cause, code="resolution_refused")
    return result


@approvals.get("/approvals", response_model=PageOf[Waiting])
async def list_approvals(app: App, limit: Limit = 100, cursor: Cursor = None) -> Any:
    """What waits for a second person, oldest first. No key can approve: that takes a person's sign-in."""
    return await list_waiting(app, limit=limit, cursor=cursor)
