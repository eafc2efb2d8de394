"""Drives many sagas at once. Any number of workers can share a database."""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import Any

import psycopg
import structlog
from sqlalchemy.exc import SQLAlchemyError

from corridor.database.sessions import Session
from corridor.saga.engine import Engine
from corridor.saga.lease import Lease

log = structlog.get_logger()

_MOST_PER_CLAIM = 500
_EVICTION_SECONDS = 2
_POOLED_POLL_SECONDS = 0.2
_SHORTEST_PAUSE_SECONDS = 0.02  # A saga can be overdue and yet locked by another worker.


class Worker:
    def __init__(
        self,
        engine: Engine[Any],
        *,
        concurrency: int = 4000,
        poll_seconds: float = 1,
        drain_seconds: float = 15,
    ) -> None:
        self._engine = engine
        self._concurrency = concurrency
        self._poll_seconds = poll_seconds
        self._drain_seconds = drain_seconds
        self._driving: dict[asyncio.Task[bool], Lease] = {}
        self._unfinished: list[Lease] = []
        self._nudge = asyncio.Event()
        self._stopping = False

    def stop(self) -> None:
        """Claim nothing more, let the steps under way finish, and give the sagas back."""
        self._stopping = True
        self._nudge.set()

    async def run(self, *, until_idle: bool = False) -> None:
        """Run until `stop`, or with `until_idle` until every saga has ended or waits for a person."""
        beside = [asyncio.create_task(self._listen()), asyncio.create_task(self._evict_frozen())]
        try:
            while not self._stopping:
                self._nudge.clear()
                pause = await self._dispatch()
                with contextlib.suppress(SQLAlchemyError):
                    if until_idle and await self.is_idle():
                        break
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self._poll_seconds if pause is None else pause):
                        await self._nudge.wait()
            if self._driving:
                await asyncio.wait(self._driving, timeout=self._drain_seconds)
        finally:
            # Cancelling a step is as safe as a crash: its next run resumes from the journal.
            tasks = [*beside, *self._driving]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        if self._unfinished:
            with contextlib.suppress(SQLAlchemyError):  # Then their leases run out.
                await self._engine.claims.give_back(self._unfinished)

    async def is_idle(self, out_of_reach: Sequence[str] = ()) -> bool:
        """Whether every saga has ended, or waits for a person or for something that is `out_of_reach`."""
        return not self._driving and not await self._engine.claims.any_for_workers(out_of_reach)

    async def _dispatch(self) -> float | None:
        """Start what is due and fits. Returns the seconds to the next look; None if no saga is active."""
        room = min(self._concurrency - len(self._driving), _MOST_PER_CLAIM)
        if room == 0:
            return self._poll_seconds
        # New work gets half of the places, so that there is always room to finish what is under way.
        room_for_new = min((self._concurrency + 1) // 2 - len(self._driving), room)
        try:
            leases, next_in = await self._engine.claims.take(room, most_new=room_for_new)
        except SQLAlchemyError as error:
            log.warning("could not claim sagas", error=type(getattr(error, "orig", error)).__name__)
            return self._poll_seconds
        for lease in leases:
            self._drive(lease)
        if len(leases) == room:
            return 0
        return None if next_in is None else min(max(next_in, _SHORTEST_PAUSE_SECONDS), self._poll_seconds)

    def _drive(self, lease: Lease) -> asyncio.Task[bool]:
        task = asyncio.create_task(self._engine.drive(lease, lambda: self._stopping))
        task.add_done_callback(self._finished)
        self._driving[task] = lease
        return task

    def _finished(self, task: asyncio.Task[bool]) -> None:
        lease = self._driving.pop(task)
        self._engine.claims.forget(lease)
        if lease.held and self._stopping:
            self._unfinished.append(lease)
        if not task.cancelled() and (error := task.exception()):
            log.error("saga left for its lease to run out", saga_id=lease.id, error=type(error).__name__)
        self._nudge.set()

    async def _evict_frozen(self) -> None:
        while True:
            await asyncio.sleep(_EVICTION_SECONDS)
            with contextlib.suppress(SQLAlchemyError):
                await self._engine.claims.evict_frozen()

    async def _listen(self) -> None:
        """Hear of new work at once. Polling finds it anyway, so a lost connection only costs time."""
        url = self._engine.database.url
        _, arguments = self._engine.database.dialect.create_connect_args(url)
        while True:
            with contextlib.suppress(psycopg.Error):
                async with await Session.open(autocommit=True, **arguments) as connection:
                    if connection.pooled:  # What it listened for would go to the pooler's other clients.
                        self._poll_seconds = min(self._poll_seconds, _POOLED_POLL_SECONDS)
                        self._nudge.set()
                        return
                    await connection.execute("listen sagas")
                    self._nudge.set()
                    async for _ in connection.notifies():
                        self._nudge.set()
            await asyncio.sleep(self._poll_seconds)
