"""Events in the order in which they were published. A reader that follows its cursor misses none."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from corridor.app import Corridor
from corridor.errors import CorridorError, NotFound
from corridor.paging import Page
from corridor.plain import Json
from corridor.text import typed_id
from ledger.batching import run_alone

_PAYOUT = ("delivered", "refused", "cancelled", "refunded", "written_off", "returned")
TYPES = (
    *(f"payout.{each}" for each in (*_PAYOUT, "needs_info", "needs_approval")),
    *(f"transfer.{each}" for each in ("completed", "aborted", "compensated", "needs_approval")),
    "batch.completed",
)
FILTERS = ("*", *dict.fromkeys(f"{each.partition('.')[0]}.*" for each in TYPES), *TYPES)

EARLIEST, LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)
_AT_ONCE = 2000

# Type by type, so that a rare one is found without reading the others.
_BY_TYPE = """
    select event_json(e) as event, published_at from event_feed, unnest(types) wanted, lateral (
        select e, published_at from events e where type = wanted and published_at between :since and :until
        order by published_at {order} limit :count
    ) some_of
    where event_matches(wanted, :types) order by published_at {order} limit :count
"""
_BY_SUBJECT = """
    with about as materialized (select e, type, published_at from events e where saga_id = :subject)
    select event_json(e) as event, published_at from about
    where event_matches(type, :types) and published_at between :since and :until
    order by published_at {order} limit :count
"""


@dataclass(frozen=True, kw_only=True)
class Wanted:
    types: Sequence[str] = ()
    subject: str | None = None
    since: datetime | None = None
    until: datetime | None = None


@dataclass(frozen=True)
class FeedPage:
    data: list[Json]
    next_cursor: str | None
    resume_cursor: str  # Also on the last page: where to go on from later.
    unreachable_shards: list[int]


def filters_of(typed: Sequence[str]) -> list[str]:
    """One that is misspelt would match nothing, and nobody would notice."""
    filters = sorted({part.strip() for each in typed for part in each.split(",")}) or ["*"]
    if unknown := [each for each in filters if each not in FILTERS]:
        raise CorridorError(
            f"there is no event type {unknown[0][:70]!r}; give: {', '.join(FILTERS)}",
            code="unknown_event_type",
        )
    return filters


def in_range(moment: datetime) -> datetime:
    """PostgreSQL refuses some of the times and offsets that Python takes."""
    return min(max(moment, EARLIEST), LATEST).astimezone(UTC)


async def publish_some(shard: Corridor) -> bool:
    """Returns whether more are waiting."""
    ((count,),) = await run_alone(shard.database, f"select events_publish({_AT_ONCE})")
    return bool(count == _AT_ONCE)


async def publish(shard: Corridor) -> None:
    """Workers do this all the time. Readers do too, so that they see whatever has committed."""
    while await publish_some(shard):
        pass


async def follow_events(app: Corridor, wanted: Wanted, *, limit: int, cursor: str | None = None) -> FeedPage:
    """Oldest first. The cursor keeps a place for each shard, so one that is down or behind loses nothing."""
    places = _read_cursor(cursor, len(app.shards.all))
    found, unreachable = await _read(app, wanted, places, limit + 1, "asc")
    for published_at, shard, _ in found[:limit]:
        places[shard] = published_at
    resume = "-".join(f"{(each - EARLIEST) // _TICK:x}" for each in places)
    events = [event for _, _, event in found[:limit]]
    return FeedPage(events, resume if len(found) > limit else None, resume, unreachable)


async def latest_events(app: Corridor, wanted: Wanted, *, limit: int) -> Page:
    """Newest first."""
    found, unreachable = await _read(app, wanted, [EARLIEST] * len(app.shards.all), limit, "desc")
    return Page([event for _, _, event in found[:limit]], None, unreachable)


async def get_event(app: Corridor, typed: str) -> Json:
    event_id = typed_id(typed, "an event's id")
    where = "from events e where public_id = cast(:id as uuid)"
    shard = await app.shards.having(f"select true {where}", id=event_id)
    if not (
        shard and (rows := await run_alone(shard.database, f"select event_json(e) {where}", id=event_id))
    ):
        raise NotFound(f"there is no event {event_id}")
    return dict(rows[0][0])


async def _read(
    app: Corridor, wanted: Wanted, after: list[datetime], count: int, order: str
) -> tuple[list[tuple[datetime, int, Json]], list[int]]:
    subject = None if wanted.subject is None else typed_id(wanted.subject, "the id of what an event is about")
    sql = (_BY_SUBJECT if subject else _BY_TYPE).format(order=order)
    since, until = in_range(wanted.since or EARLIEST), in_range(wanted.until or LATEST)
    values = {"types": filters_of(wanted.types), "subject": subject, "until": until, "count": count}

    async def read(shard: Corridor) -> Sequence[Any]:
        await publish(shard)
        return await run_alone(shard.database, sql, since=max(since, after[shard.shard] + _TICK), **values)

    answers = await app.shards.ask_all(read)
    found = [(row.published_at, shard, row.event) for shard, rows in answers.by_shard.items() for row in rows]
    return sorted(found, key=lambda each: each[:2], reverse=order == "desc"), answers.unreachable


def _read_cursor(cursor: str | None, shards: int) -> list[datetime]:
    parts = cursor.split("-") if cursor else []
    if len(parts) > shards or not all(re.fullmatch("0|[0-9a-f]{13,14}", each) for each in parts):
        raise CorridorError("that is not a cursor of this list", code="invalid_cursor")
    # A shard that was added since is read from its beginning.
    return [EARLIEST + int(each, 16) * _TICK for each in parts] + [EARLIEST] * (shards - len(parts))
