"""The connection pool, and the settings that every connection needs."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from sqlalchemy import event, make_url, text
from sqlalchemy.exc import ArgumentError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from corridor.errors import CorridorError

_SESSION = {
    # A process that freezes inside a transaction loses its locks.
    "idle_in_transaction_session_timeout": "5s",
    # Locking a row and then reading afresh is how the ledger and the fence work.
    "default_transaction_isolation": "read committed",
    # Statements are prepared once. One planned while its table was small must not go on scanning
    # that table as it grows, so they all go by index.
    "enable_seqscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "jit": "off",
    "timezone": "UTC",
    "application_name": "corridor",
}
_SET_SESSION = "select " + ", ".join(
    f"set_config('{name}', '{value}', false)" for name, value in _SESSION.items()
)
# An envelope is submitted once its commit returns, so a commit must never be lost afterwards.
_SET_SESSION += """, case when current_setting('synchronous_commit') = 'off'
                          then set_config('synchronous_commit', 'on', false) end"""


def connect(url: str) -> AsyncEngine:
    """A pool on `url`. Nothing is opened until it is first used."""
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        parsed = None
    if parsed is None or parsed.get_backend_name() not in ("postgresql", "postgres"):
        raise CorridorError("the database URL is not of the form postgresql://user:password@host/database")
    parsed = parsed.set(drivername="postgresql+psycopg", query={"connect_timeout": "10", **parsed.query})
    database = create_async_engine(parsed, pool_size=10, max_overflow=10, hide_parameters=True)

    @event.listens_for(database.sync_engine, "connect")
    def set_session(connection: Any, _: object) -> None:
        connection.cursor().execute(_SET_SESSION)
        connection.commit()

    return database


@asynccontextmanager
async def snapshot(database: AsyncEngine, *, writable: bool = False) -> AsyncIterator[AsyncConnection]:
    """Several reads that are all of one instant, whatever the workers are doing."""
    async with database.connect() as connection:
        access = "read write" if writable else "read only"
        await connection.execute(text(f"set transaction isolation level repeatable read, {access}"))
        await connection.execute(text("set local idle_in_transaction_session_timeout = '5min'"))
        yield connection
