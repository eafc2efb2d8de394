"""The connection pool."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from psycopg.errors import ReadOnlySqlTransaction
from sqlalchemy import event, text
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import ArgumentError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from corridor.database.addresses import beginning_with, read_url
from corridor.database.sessions import Session
from corridor.errors import CorridorError


def connect(url: str) -> AsyncEngine:
    """A pool on `url`. Nothing is opened until it is first used."""
    hosts: dict[str, str] = {}

    async def open_session(**arguments: Any) -> Session:
        session = await Session.open(**arguments | hosts)
        hosts.update(beginning_with(session.info, arguments))
        return session

    try:
        database = create_async_engine(
            read_url(url),
            connect_args={"async_creator_fn": open_session},
            # A new connection must plan every statement again, so none is closed after a burst,
            # and the one that was used last is used next.
            pool_size=20,
            max_overflow=0,
            pool_use_lifo=True,
            hide_parameters=True,
        )
    except ArgumentError:
        raise CorridorError("the database URL needs a port number for each of its hosts, or none") from None

    @event.listens_for(database.sync_engine, "handle_error")
    def leave_a_standby(context: ExceptionContext) -> None:
        if isinstance(context.original_exception, ReadOnlySqlTransaction):
            context.is_disconnect = True  # The primary is elsewhere now, and new connections look for it.

    return database


@asynccontextmanager
async def snapshot(database: AsyncEngine, *, writable: bool = False) -> AsyncIterator[AsyncConnection]:
    """Several reads that are all of one instant, whatever the workers are doing."""
    async with database.connect() as connection:
        access = "read write" if writable else "read only"
        await connection.execute(text(f"set transaction isolation level repeatable read, {access}"))
        await connection.execute(text("set local idle_in_transaction_session_timeout = '5min'"))
        yield connection
