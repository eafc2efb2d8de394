"""The record of runs. One runs at a time."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from ledger import LedgerError
from ledger.batching import query

_KEY = "'reconciliation_runs'::regclass::oid::bigint"
_INTERRUPTED = """
    update reconciliation_runs set status = 'interrupted'
    where status = 'running' and id = (select max(id) from reconciliation_runs)
"""
_BEGIN = "insert into reconciliation_runs (is_full) values (:full) returning id"
_END = """
    update reconciliation_runs r set ended_at = now(), status = s ->> 'status', summary = s
    from (select %s::jsonb) given (s) where r.id = (s ->> 'run')::bigint
"""
_LATEST = """
    select id as run, started_at, ended_at, is_full as full, status,
           summary -> 'ledger' -> 'sequence' as ledger,
           summary -> 'open_breaks' as open_breaks, summary -> 'seal' ->> 'hash' as seal
    from reconciliation_runs order by id desc limit :limit
"""


class AlreadyRunning(LedgerError):
    """Two runs at once would store the same lines twice."""


@asynccontextmanager
async def running(database: AsyncEngine, *, full: bool) -> AsyncIterator[int]:
    """Gives the new run's number. The lock goes with the connection, so a killed run leaves none behind."""
    async with database.connect() as connection:
        await connection.execution_options(isolation_level="AUTOCOMMIT")
        if not await connection.scalar(text(f"select pg_try_advisory_lock({_KEY})")):
            raise AlreadyRunning("another reconciliation is running")
        try:
            await connection.execute(text(_INTERRUPTED))
            yield (await connection.execute(text(_BEGIN), {"full": full})).scalar_one()
        finally:
            await connection.execute(text(f"select pg_advisory_unlock({_KEY})"))


async def end(connection: AsyncConnection, summary: dict[str, Any]) -> None:
    await query(connection, _END, summary)


async def latest_runs(connection: AsyncConnection, limit: int) -> list[dict[str, Any]]:
    return [dict(row) for row in (await connection.execute(text(_LATEST), {"limit": limit})).mappings()]
