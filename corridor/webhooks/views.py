"""The delivery log."""

from collections import defaultdict
from typing import Literal, get_args

from corridor.app import Corridor
from corridor.errors import NotFound
from corridor.paging import Number, Page, Time, paged
from corridor.plain import Json
from corridor.text import typed_id
from corridor.webhooks.endpoints import get_endpoint
from corridor.webhooks.feed import LATEST, get_event, in_range, publish
from ledger.batching import run_alone

Status = Literal["pending", "delivered", "failed"]

_SELECT = """
    select d.id, w.id::text as endpoint, w.url, e.public_id::text as event, e.type,
           e.saga_id::text as subject, d.status, d.created_at, d.attempts,
           case when w.enabled then d.due_at end as next_attempt_at
    from {deliveries} d join events e on e.id = d.event_id
    join webhook_endpoints w on w.id = d.endpoint_id and w.deleted_at is null
"""
_ONE = _SELECT.format(deliveries="webhook_deliveries") + "where d.id = :id"
_OF_SUBJECT = """(
    select * from webhook_deliveries
    where event_id = any(array(select id from events where saga_id = :subject))
    offset 0  -- Keeps the planner from beginning with all of an endpoint's.
)"""
_ABOUT = _SELECT.format(deliveries=_OF_SUBJECT) + "order by d.id"
_NEWEST = """(
    select some_of.* from unnest(cast(:statuses as text[])) wanted, lateral (
        select * from webhook_deliveries
        where endpoint_id = :endpoint and status = wanted
          and created_at <= :at and (created_at, id) < (:at, :id)
        order by created_at desc limit :count
    ) some_of order by created_at desc limit :count
)"""
_PAGE = _SELECT.format(deliveries=_NEWEST) + "order by d.created_at desc"
_EVENTS = """
    with about as materialized (select e, sequence from events e where saga_id = :subject)
    select event_json(e) as event, (e).created_at from about where sequence is not null order by sequence
"""


async def deliveries_about(app: Corridor, saga_id: str) -> list[Json]:
    """The events about a payout, transfer or batch, oldest first, each with its `deliveries`."""
    subject = typed_id(saga_id, "the id of what an event is about")
    shard = await app.shards.of_saga(subject)
    await publish(shard)
    events = await run_alone(shard.database, _EVENTS, subject=subject)
    deliveries = defaultdict(list)
    for each in await run_alone(shard.database, _ABOUT, subject=subject):
        deliveries[each.event].append(each._asdict())
    return [
        event | {"created_at": created_at, "deliveries": deliveries[event["id"]]}
        for event, created_at in events
    ]


async def get_event_with_deliveries(app: Corridor, event_id: str) -> Json:
    event = await get_event(app, event_id)
    about = await deliveries_about(app, event["subject"])
    return event | {"deliveries": about[event["sequence"] - 1]["deliveries"]}


async def get_delivery(app: Corridor, delivery_id: int) -> Json:
    if not (rows := await run_alone(app.shards.of_row(delivery_id).database, _ONE, id=delivery_id)):
        raise NotFound(f"there is no delivery {delivery_id}")
    return dict(rows[0]._asdict())


async def list_deliveries(
    app: Corridor, endpoint_id: str, *, status: Status | None = None, limit: int, cursor: str | None = None
) -> Page:
    """Newest first."""
    endpoint = (await get_endpoint(app, endpoint_id))["id"]
    values = {"endpoint": endpoint, "statuses": [status] if status else list(get_args(Status))}

    async def read(shard: Corridor, last: Json | None, count: int) -> list[Json]:
        await publish(shard)
        at, before = (in_range(last["created_at"]), last["id"]) if last else (LATEST, 0)
        return [
            each._asdict()
            for each in await run_alone(shard.database, _PAGE, at=at, id=before, count=count, **values)
        ]

    return await paged(app, read, key={"created_at": Time, "id": Number}, limit=limit, cursor=cursor)
