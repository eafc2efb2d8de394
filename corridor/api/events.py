"""`/v1/events`"""

from datetime import datetime
from typing import Annotated, Any

from fastapi import Path, Query
from pydantic import BaseModel, Field

from corridor.api.guard import App, Cursor, Limit, resource
from corridor.api.shapes import Moment, PageOf
from corridor.webhooks.feed import FILTERS, Wanted, follow_events, get_event

routes = resource("events")

EVENT_ID = "5b0f6f0e-92c4-0d1a-77e3-6c1f0a9be412"
PAYOUT_ID = "0c8a2f4e-7b1d-4c55-9e0a-3f6d2b9c1e77"

Filter = Annotated[str, Field(json_schema_extra={"enum": list(FILTERS)})]


class Event(BaseModel):
    """Also the body of a webhook."""

    id: str = Field(examples=[EVENT_ID], description="A webhook's `webhook-id`.")
    type: str = Field(examples=["payout.delivered"])
    subject: str = Field(examples=[PAYOUT_ID], description="The payout, transfer or batch that it is about.")
    sequence: int = Field(examples=[1], description="Counts the subject's events from 1, without a gap.")
    timestamp: datetime = Field(description="When it happened.")
    published_at: datetime = Field(description="When it entered the feed.")
    data: dict[str, Any] = Field(examples=[{"id": PAYOUT_ID, "outcome": "delivered", "reason": None}])


class EventPage(PageOf[Event]):
    resume_cursor: str = Field(
        examples=["6461f3a2b9c01"],
        description="Never null. Give it as `cursor` later, with the same filters, for all that is new.",
    )


@routes.get("/events", response_model=EventPage)
async def list_events(
    app: App,
    type: Annotated[list[Filter] | None, Query(description="May be repeated.")] = None,
    subject: Annotated[str | None, Query(description="The id of a payout, transfer or batch.")] = None,
    since: Annotated[Moment | None, Query(description="Published at this time or later.")] = None,
    until: Annotated[Moment | None, Query(description="Published at this time or earlier.")] = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Any:
    """Oldest first. A program that keeps its `resume_cursor` misses no event."""
    wanted = Wanted(types=type or (), subject=subject, since=since, until=until)
    return await follow_events(app, wanted, limit=limit, cursor=cursor)


@routes.get("/events/{id}", response_model=Event)
async def show_event(app: App, id: Annotated[str, Path(examples=[EVENT_ID])]) -> Any:
    return await get_event(app, id)
