"""The line in which one worker's calls to an anchor wait. A slow anchor must not crowd the others out."""

import asyncio
import random
import statistics
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from anchors import Unavailable

# A worker takes on 2,000 new sagas at a time, and one anchor may keep no more than these of them waiting.
_MOST_OPENING, _MOST_CALLS = 250, 500
# A turn is several requests. With all of a backlog's under way at once, each would be too slow to finish.
_AT_ONCE = 64
_SOONEST_RETURN_SECONDS, _LONGEST_WAIT_SECONDS = 0.5, 120


class Busy(Unavailable):
    """Our own line for the anchor is full. It says nothing against the anchor."""

    def __init__(self, anchor_name: str, *, seconds: float = 1) -> None:
        super().__init__(f"a turn at {anchor_name}")
        self.seconds = seconds  # When to come back.


class Line:
    def __init__(self, anchor_name: str) -> None:
        self._name = anchor_name
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._opening: dict[object, float] = {}  # Since when each task has been opening an order.
        self._calls = 0  # The others, under way or waiting.
        self._booked_until = 0.0

    @asynccontextmanager
    async def opening(self) -> AsyncIterator[None]:
        """One turn for all the calls that open an order, so that its quote does not run out in the line."""
        if len(self._opening) >= _MOST_OPENING:
            raise Busy(self._name, seconds=self._book_a_return())
        self._opening[task := asyncio.current_task()] = time.monotonic()
        try:
            async with self._turn(_LONGEST_WAIT_SECONDS):
                yield
        finally:
            del self._opening[task]

    @asynccontextmanager
    async def call(self, patience_seconds: float) -> AsyncIterator[None]:
        if asyncio.current_task() in self._opening:
            yield
            return
        if self._calls >= _MOST_CALLS:
            raise Busy(self._name)
        self._calls += 1
        try:
            async with self._turn(patience_seconds):
                yield
        finally:
            self._calls -= 1

    @asynccontextmanager
    async def _turn(self, patience_seconds: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(patience_seconds if self._turns.locked() else None):
                await self._turns.acquire()
        except TimeoutError:
            raise Busy(self._name) from None
        try:
            yield
        finally:
            self._turns.release()

    def _book_a_return(self) -> float:
        """Spaced out, or a backlog would use the worker up by asking again and again.

        The typical order is half made, so this brings them back twice as fast as places come free.
        """
        now = time.monotonic()
        typical_age = max(now - statistics.median(self._opening.values()), _SOONEST_RETURN_SECONDS)
        seconds = max(self._booked_until - now, _SOONEST_RETURN_SECONDS) + typical_age / _MOST_OPENING
        if seconds > _LONGEST_WAIT_SECONDS:
            return random.uniform(_LONGEST_WAIT_SECONDS / 2, _LONGEST_WAIT_SECONDS)
        self._booked_until = now + seconds
        return seconds
