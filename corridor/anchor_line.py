"""The line in which one worker's calls to an anchor wait. A slow anchor must not crowd the others out."""

import asyncio
import random
import statistics
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from anchors import Unavailable

# A worker takes on 2,000 new sagas at a time, and one anchor may keep no more than these of them waiting.
_MOST_OPENING, _MOST_OTHERS = 250, 500
# A call is several requests. With all of a backlog's under way at once, each would be too slow to finish.
_AT_ONCE = 64
_SOONEST_RETURN_SECONDS, _LATEST_RETURN_SECONDS = 0.5, 120


class Busy(Unavailable):
    """Our own line for the anchor is full. It says nothing against the anchor."""

    def __init__(self, anchor_name: str, *, seconds: float = 1) -> None:
        super().__init__(f"a turn at {anchor_name}")
        self.seconds = seconds  # When to come back.


class Line:
    def __init__(self, anchor_name: str) -> None:
        self._name = anchor_name
        self._opening: dict[object, float] = {}  # Since when each task has been opening an order.
        self._begun: set[object] = set()  # Those of them that have had a turn.
        self._others_waiting = 0
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._borrowed = 0  # Turns taken beyond those. They are paid back before anybody else has one.
        self._booked_until = 0.0

    @contextmanager
    def opening(self) -> Iterator[None]:
        """Around the calls that open an order. Only the first waits, or its quote could run out in line."""
        if len(self._opening) >= _MOST_OPENING:
            raise Busy(self._name, seconds=self._book_a_return())
        self._opening[task := asyncio.current_task()] = time.monotonic()
        try:
            yield
        finally:
            del self._opening[task]
            self._begun.discard(task)

    @asynccontextmanager
    async def call(self, patience_seconds: float) -> AsyncIterator[None]:
        await self._take_a_turn(patience_seconds)
        try:
            yield
        finally:
            if self._borrowed:
                self._borrowed -= 1
            else:
                self._turns.release()

    async def _take_a_turn(self, patience_seconds: float) -> None:
        task = asyncio.current_task()
        if not self._turns.locked():
            await self._turns.acquire()
        elif task in self._begun:
            self._borrowed += 1
        else:
            await self._wait(patience_seconds, opens=task in self._opening)
        if task in self._opening:
            self._begun.add(task)

    async def _wait(self, patience_seconds: float, *, opens: bool) -> None:
        if not opens and self._others_waiting >= _MOST_OTHERS:
            raise Busy(self._name)
        self._others_waiting += not opens
        try:
            async with asyncio.timeout(patience_seconds):
                await self._turns.acquire()
        except TimeoutError:
            raise Busy(self._name) from None
        finally:
            self._others_waiting -= not opens

    def _book_a_return(self) -> float:
        """Spaced out, or a backlog would use the worker up by asking again and again.

        The typical order is half made, so this brings them back twice as fast as places come free.
        """
        now = time.monotonic()
        typical_age = max(now - statistics.median(self._opening.values()), _SOONEST_RETURN_SECONDS)
        seconds = max(self._booked_until - now, _SOONEST_RETURN_SECONDS) + typical_age / _MOST_OPENING
        if seconds > _LATEST_RETURN_SECONDS:
            return random.uniform(_LATEST_RETURN_SECONDS / 2, _LATEST_RETURN_SECONDS)
        self._booked_until = now + seconds
        return seconds
