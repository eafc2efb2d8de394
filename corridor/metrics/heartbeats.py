"""Workers say in the database that they are alive, and how the anchors have been answering them."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from uuid import uuid4

from sqlalchemy.exc import SQLAlchemyError

from corridor.app import Corridor
from corridor.metrics.reading import rows_by_shard
from corridor.plain import Json
from corridor.shards import QUICK_SECONDS
from ledger.batching import query

BEAT_SECONDS = 5
IS_ALIVE = f"seen_at > now() - interval '{6 * BEAT_SECONDS} s'"

_BEAT = """
    with forgotten as (
        delete from workers where id = any(array(
            select id from workers where seen_at < now() - interval '1 hour' and id <> (%s::jsonb ->> 0)::uuid
            for update skip locked
        ))
    )
    insert into workers (id, pid, host, version, anchors)
    select id, pid, host, version, anchors from jsonb_populate_record(null::workers, %s)
    on conflict (id) do update set seen_at = now(), anchors = excluded.anchors
"""
_LEAVE = "delete from workers where id = (%s::jsonb ->> 0)::uuid"
_SEEN = f"select id::text, host, pid, version, started_at, seen_at, {IS_ALIVE} as alive from workers"


@asynccontextmanager
async def beating(shard: Corridor) -> AsyncIterator[None]:
    """While this process works on the shard."""
    task = asyncio.create_task(_keep_beating(shard))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def workers_seen(app: Corridor) -> list[Json]:
    """Oldest first. One that died is listed for an hour, with `alive` false."""
    seen: dict[tuple[str, int], Json] = {}
    for shard, rows in (await rows_by_shard(app, _SEEN)).by_shard.items():
        for row in sorted(rows, key=lambda each: each.seen_at):
            worker = seen.setdefault((row.host, row.pid), {"shards": []})
            if row.seen_at >= worker.get("seen_at", row.seen_at):
                worker |= row._asdict()
            if row.alive and shard not in worker["shards"]:
                worker["shards"].append(shard)
    return sorted(seen.values(), key=lambda each: each["started_at"])


async def _keep_beating(shard: Corridor) -> None:
    own = {
        "id": str(uuid4()),
        "pid": os.getpid(),
        "host": socket.gethostname(),
        "version": version("corridor"),
    }
    try:
        while True:
            anchors = {name: shard.rails.gate(name).health() for name in shard.settings.anchors}
            await _try(shard, _BEAT, [own["id"]], own | {"anchors": anchors})
            await asyncio.sleep(BEAT_SECONDS)
    finally:
        await _try(shard, _LEAVE, [own["id"]])


async def _try(shard: Corridor, sql: str, *arguments: object) -> None:
    """A missed beat is itself the report, and must not stop the work."""
    with suppress(SQLAlchemyError, TimeoutError):
        async with asyncio.timeout(QUICK_SECONDS), shard.database.begin() as connection:
            await query(connection, sql, *arguments)
