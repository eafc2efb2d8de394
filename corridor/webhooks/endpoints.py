"""Endpoints and their secrets. Every shard has a copy of them."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any

from sqlalchemy import Row, text

from corridor.app import Corridor
from corridor.company_rows import MERGES, level_copies, time_of_change
from corridor.errors import Conflict, NotFound
from corridor.plain import Json
from corridor.signatures import as_secret
from corridor.text import typed_id
from corridor.webhooks.feed import publish
from ledger.batching import Write, run_alone, write_all

MOST_ENDPOINTS = 20

_SHOWN = ("id", "url", "types", "enabled", "created_at", "old_secret_until")
_TABLE = "webhook_endpoints"
_LIVE = "select * from webhook_endpoints where deleted_at is null order by created_at"


def secret_of(app: Corridor, endpoint_id: str, salt: str) -> str:
    return as_secret(app.identities.digest("webhook secret", endpoint_id, salt))


def shown(endpoint: Json) -> Json:
    return {name: endpoint[name] for name in _SHOWN}


async def list_endpoints(app: Corridor) -> list[Json]:
    """Oldest first."""
    await level_copies(app, _TABLE)
    return [shown(_endpoint(each)) for each in await run_alone(app.shards.any_from(app).database, _LIVE)]


async def get_endpoint(app: Corridor, typed: str) -> Json:
    return among(await list_endpoints(app), typed)


def among(endpoints: Iterable[Json], typed: str) -> Json:
    endpoint_id = typed_id(typed, "an endpoint's id")
    if found := next((each for each in endpoints if each["id"] == endpoint_id), None):
        return found
    raise NotFound(f"there is no endpoint {endpoint_id}")


async def save(app: Corridor, change: Callable[[list[Json], datetime], tuple[Json, Write]]) -> Json:
    """`change(endpoints, now)` gives an endpoint as it is to be, and the audit log's line."""
    await level_copies(app, _TABLE)
    await app.shards.ask_all(publish)  # What has happened so far goes by the filters as they were.
    async with app.database.begin() as connection:
        await connection.execute(text("select from event_feed for update"))
        now = await time_of_change(connection, _TABLE)
        live = [_endpoint(each) for each in (await connection.execute(text(_LIVE))).all()]
        endpoint, line = change(live, now)
        endpoint = endpoint | {"changed_at": now}
        before = next((each for each in live if each["id"] == endpoint["id"]), None)
        if before is None and len(live) >= MOST_ENDPOINTS:
            raise Conflict(f"there can be at most {MOST_ENDPOINTS} endpoints", code="too_many_endpoints")
        twins = [each["id"] for each in live if each["url"] == endpoint["url"]]
        if twins and endpoint["id"] not in twins:
            raise Conflict(f"the endpoint {twins[0]} already has that URL", code="url_taken")
        await write_all(connection, [Write(MERGES[_TABLE], endpoint), line])
    await level_copies(app, _TABLE)
    return endpoint


def _endpoint(row: Row[Any]) -> Json:
    return row._asdict() | {"id": str(row.id)}
