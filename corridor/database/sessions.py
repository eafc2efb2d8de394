"""The settings that every transaction needs, whether or not a pooler stands before the server."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, Self

import psycopg
from psycopg.pq import TransactionStatus

_SETTINGS = {
    # A process that freezes inside a transaction loses its locks.
    "idle_in_transaction_session_timeout": "5s",
    # Plans are kept. One that was made while its table was small must not go on scanning
    # that table as it grows, so they all go by index.
    "enable_seqscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "jit": "off",
    "timezone": "UTC",
    "application_name": "corridor",
}
# Locking a row and then reading afresh is how the ledger and the fence work.
_ISOLATION = "read committed"
_FOR_THE_SESSION = ", ".join(
    f"set_config('{name}', '{value}', false)"
    for name, value in (_SETTINGS | {"default_transaction_isolation": _ISOLATION}).items()
)
# A pooler greets us with a process id of its own making. Its server connections are other clients' too,
# so nothing may be left on them. An envelope is submitted once its commit returns, so a commit must
# never be lost afterwards: neither in a crash nor in a failover.
_SET_UP = f"""
    select durability, case when pg_backend_pid() = %s then
        array[{_FOR_THE_SESSION}, set_config('synchronous_commit', durability, false)]
    end is null
    from regexp_replace(current_setting('synchronous_commit'), '^(off|local)$', 'on') durability
"""
_FOR_A_TRANSACTION = f"set transaction isolation level {_ISOLATION};" + "".join(
    f"set local {name} = '{value}';" for name, value in _SETTINGS.items()
)


class Session(psycopg.AsyncConnection[Any]):
    pooled = False  # Each of its transactions may run on another connection to the server.
    _preamble = ""
    _unconfirmed = False

    @classmethod
    async def open(cls, **arguments: Any) -> Self:
        session = await cls.connect(**arguments)
        try:
            await session._set_up()
        except BaseException:
            await session.close()
            raise
        return session

    async def commit(self) -> None:
        """In autocommit, this answers for the statement that has just committed itself."""
        await super().commit()
        unconfirmed, self._unconfirmed = self._unconfirmed, False
        if unconfirmed:
            raise psycopg.OperationalError("the commit was made, but the standby has not confirmed it")

    async def rollback(self) -> None:
        self._unconfirmed = False
        await super().rollback()

    async def with_settings(self, execute: Callable[[], Awaitable[Any]]) -> Any:
        """Behind a pooler each transaction is given the settings, and a lone statement a transaction."""
        if self.info.transaction_status is not TransactionStatus.IDLE:
            return await execute()
        if not self.autocommit:
            await psycopg.AsyncCursor(self).execute(self._preamble)
            return await execute()
        try:
            await psycopg.AsyncCursor(self).execute(f"begin; {self._preamble}")
            result = await execute()
        except BaseException:
            with suppress(psycopg.Error):
                await self.rollback()
            raise
        await self.commit()
        return result

    async def _set_up(self) -> None:
        self.add_notice_handler(self._notice)
        async with self.transaction():
            answer = await self.execute(_SET_UP, [self.info.backend_pid])
            ((durability, self.pooled),) = await answer.fetchall()
        if self.pooled:
            self._preamble = f"{_FOR_A_TRANSACTION} set local synchronous_commit = '{durability}'"
            self.prepare_threshold = None
            self.cursor_factory, self.server_cursor_factory = _PooledCursor, _PooledServerCursor

    def _notice(self, notice: psycopg.errors.Diagnostic) -> None:
        # A commit whose wait for the standby is cancelled reports success, with only this warning.
        self._unconfirmed |= notice.source_function == "SyncRepWaitForLSN"


class _PooledCursor(psycopg.AsyncCursor[Any]):
    connection: Session

    async def execute(self, *arguments: Any, **options: Any) -> Any:
        return await self.connection.with_settings(partial(super().execute, *arguments, **options))

    async def executemany(self, *arguments: Any, **options: Any) -> None:
        await self.connection.with_settings(partial(super().executemany, *arguments, **options))


class _PooledServerCursor(_PooledCursor, psycopg.AsyncServerCursor[Any]):
    pass
