"""Endpoints and their secrets. Every shard has a copy, and one that missed a change fetches it."""

from collections.abc import Callable, Iterable
from datetime import datetime
from itertools import chain
from typing import Any

from sqlalchemy import Row, text

from corridor.app import Corridor
from corridor.errors import Conflict, NotFound
from corridor.plain import Json
from corridor.shards import QUICK_SECONDS
from corridor.signatures import as_secret
from corridor.text import typed_id
from corridor.webhooks.feed import publish
from ledger.batching import Write, query, run_alone, write_all

MOST_ENDPOINTS = 20

_SHOWN = ("id", "url", "types", "enabled", "created_at", "old_secret_until")
_SAVE = "select webhook_save(%s)"
_NOW = "select greatest(clock_timestamp(), max(changed_at) + interval '1 microsecond') from webhook_endpoints"
_LIVE = "select * from webhook_endpoints where deleted_at is null"


def secret_of(app: Corridor, endpoint_id: str, salt: str) -> str:
    return as_secret(app.identities.digest("webhook secret", endpoint_id, salt))


def shown(endpoint: Json) -> Json:
    return {name: endpoint[name] for name in _SHOWN}


async def list_endpoints(app: Corridor) -> list[Json]:
    """Oldest first."""
    live = [each for each in _newest((await _copies(app)).values()) if not each["deleted_at"]]
    return [shown(each) for each in sorted(live, key=lambda each: each["created_at"])]


async def get_endpoint(app: Corridor, typed: str) -> Json:
    return among(await list_endpoints(app), typed)


def among(endpoints: Iterable[Json], typed: str) -> Json:
    endpoint_id = typed_id(typed, "an endpoint's id")
    if found := next((each for each in endpoints if each["id"] == endpoint_id), None):
        return found
    raise NotFound(f"there is no endpoint {endpoint_id}")


async def save(app: Corridor, change: Callable[[list[Json], datetime], tuple[Json, Write]]) -> Json:
    """`change(endpoints, now)` gives an endpoint as it is to be, and the audit log's line."""
    await fetch_changes(app)
    await app.shards.ask_all(publish)  # What has happened so far goes by the filters as they were.
    async with app.database.begin() as connection:
        await connection.execute(text("select from event_feed for update"))
        now = (await connection.execute(text(_NOW))).scalar_one()
        live = [_endpoint(each) for each in (await connection.execute(text(_LIVE))).all()]
        endpoint, line = change(live, now)
        endpoint = endpoint | {"changed_at": now}
        before = next((each for each in live if each["id"] == endpoint["id"]), None)
        if before is None and len(live) >= MOST_ENDPOINTS:
            raise Conflict(f"there can be at most {MOST_ENDPOINTS} endpoints", code="too_many_endpoints")
        twins = [each["id"] for each in live if each["url"] == endpoint["url"]]
        if twins and endpoint["id"] not in twins:
            raise Conflict(f"the endpoint {twins[0]} already has that URL", code="url_taken")
        await query(connection, _SAVE, endpoint)
        await write_all(connection, [line])
    if len(app.shards.all) > 1:
        await app.shards.ask_all(lambda shard: _copy(shard, endpoint))
    return endpoint


async def fetch_changes(shard: Corridor) -> None:
    """For a shard that was down, was restored, or is new."""
    if len(shard.shards.all) > 1:
        copies = await _copies(shard)
        for each in _newest(copies.values()):
            if each not in copies.get(shard.shard, []):
                await _copy(shard, each)


async def _copy(shard: Corridor, endpoint: Json) -> None:
    async with shard.database.begin() as connection:
        await query(connection, _SAVE, endpoint)


async def _copies(app: Corridor) -> dict[int, list[Json]]:
    async def read(shard: Corridor) -> list[Json]:
        return [
            _endpoint(each) for each in await run_alone(shard.database, "select * from webhook_endpoints")
        ]

    return (await app.shards.ask_all(read, seconds=QUICK_SECONDS)).by_shard


def _newest(copies: Iterable[list[Json]]) -> list[Json]:
    rows = sorted(chain(*copies), key=lambda row: (bool(row["deleted_at"]), row["changed_at"]))
    return list({each["id"]: each for each in rows}.values())


def _endpoint(row: Row[Any]) -> Json:
    return row._asdict() | {"id": str(row.id)}
