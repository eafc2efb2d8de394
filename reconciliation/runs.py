"""The record of runs. One runs at a time."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from sqlalchemy import text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from ledger import LedgerError
from ledger.batching import query

_CHECK_SECONDS = 1

# Only a transaction's lock works behind a pooler. This one writes nothing, and so holds up nobody else.
_LOCK = """
    select pg_try_advisory_xact_lock('reconciliation_runs'::regclass::oid::bigint),
           set_config('idle_in_transaction_session_timeout', '5min', true)
"""
_INTERRUPTED = """
    update reconciliation_runs set status = 'interrupted'
    where status = 'running' and id = (select max(id) from reconciliation_runs)
"""
_BEGIN = "insert into reconciliation_runs (is_full) values (:full) returning id"
_END = """
    update reconciliation_runs r set ended_at = now(), status = s ->> 'status', summary = s
    from (select %s::jsonb) given (s) where r.id = (s ->> 'run')::bigint
"""


class AlreadyRunning(LedgerError):
    """Two runs at once would store the same lines twice."""


@asynccontextmanager
async def running(database: AsyncEngine, *, full: bool) -> AsyncIterator[int]:
    """Gives the new run's number. The lock goes with the connection, so a killed run leaves none behind."""
    async with database.connect() as holder:
        if not await holder.scalar(text(_LOCK)):
            raise AlreadyRunning("another reconciliation is running")
        async with database.begin() as connection:
            await connection.execute(text(_INTERRUPTED))
            number = (await connection.execute(text(_BEGIN), {"full": full})).scalar_one()
        async with _while_connected(holder):
            yield number


@asynccontextmanager
async def _while_connected(holder: AsyncConnection) -> AsyncIterator[None]:
    """A failover takes the lock away, and the run must not go on without it over new connections."""
    ended, limit = asyncio.Event(), asyncio.timeout(None)

    async def watch() -> None:
        try:
            while not ended.is_set():
                await holder.execute(text("select"))
                with suppress(TimeoutError):
                    await asyncio.wait_for(ended.wait(), _CHECK_SECONDS)
        except DBAPIError:
            if not ended.is_set():
                limit.reschedule(0)

    watching = asyncio.create_task(watch())
    try:
        async with limit:
            yield
    except TimeoutError:
        if limit.expired():
            raise LedgerError(
                "the reconciliation lost its connection to the database: run it again"
            ) from None
        raise
    finally:
        ended.set()
        await watching


async def end(connection: AsyncConnection, summary: dict[str, Any]) -> None:
    await query(connection, _END, summary)
