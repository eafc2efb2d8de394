"""The way to one anchor. It keeps one that fails, or is slow, from crowding the others out of a worker."""

import asyncio
import random
import statistics
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import structlog
from sqlalchemy.exc import SQLAlchemyError

from anchors import Anchor, AnchorError, Unavailable
from bridge import BridgeError

log = structlog.get_logger()

Answer = TypeVar("Answer")

# A worker takes on 2,000 new sagas at a time, and one anchor may keep no more than these of them waiting.
_MOST_OPENING, _MOST_CALLS = 250, 750
_SOONEST_RETURN_SECONDS, _LATEST_RETURN_SECONDS = 0.5, 120
# A call is several requests. With all of a backlog's under way at once, each would be too slow to finish.
_AT_ONCE = 64
_FAILURES_TO_PAUSE = 5
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1, 60
_CALL_SECONDS = 120
_WEIGHT_OF_LATEST = 0.1  # In the moving average of its time to answer.


class Busy(Unavailable):
    """Our own line for the anchor is full. It says nothing against the anchor."""

    def __init__(self, anchor_name: str, *, seconds: float = 1) -> None:
        super().__init__(f"a turn at {anchor_name}")
        self.seconds = seconds  # When to come back.


class AnchorGate:
    def __init__(self, name: str, anchor: Anchor) -> None:
        self.name = name
        self.anchor = anchor
        self._opening: dict[object, float] = {}  # Since when each order has been in the making.
        self._booked_until = 0.0
        self._calls = 0  # Under way or in line.
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._failing: set[object] = set()  # What it has failed on since it last answered.
        self._paused_until = 0.0
        self._next_pause = _FIRST_PAUSE_SECONDS
        self.results: Counter[str] = Counter()  # Calls that it `answered`, be it with a refusal, or `failed`.
        self._latest: dict[str, float] = {}  # When each of those last happened.
        self._answer_seconds: float | None = None

    def health(self) -> dict[str, object]:
        now = time.monotonic()
        state = "failing" if self._failing else "answering" if self.results else "unknown"
        return {
            # Between two pauses it is only being tried again.
            "state": "paused" if len(self._failing) == _FAILURES_TO_PAUSE else state,
            "answer_seconds": self._answer_seconds,
            "answered_ago": None,
            "failed_ago": None,
        } | {f"{result}_ago": now - at for result, at in self._latest.items()}

    @contextmanager
    def opening(self) -> Iterator[None]:
        """A place for the calls that open one order. New work is turned away here, before it costs any."""
        if len(self._opening) >= _MOST_OPENING:
            raise Busy(self.name, seconds=self._book_a_return())
        self._opening[place := object()] = time.monotonic()
        try:
            yield
        finally:
            del self._opening[place]

    async def ask(
        self,
        call: Callable[[Anchor], Awaitable[Answer]],
        *,
        about: str | None = None,
        seconds: float = _CALL_SECONDS,
        waits_its_turn: bool = True,
    ) -> Answer:
        """Waits up to `seconds` for its turn, and as long again for the answer.

        Failures `about` one payout count once, so that one bad order cannot pause the anchor.
        """
        self._require_not_paused()
        if not waits_its_turn:
            return await self._counted(call, about, seconds)
        if self._calls >= _MOST_CALLS:
            raise Busy(self.name)
        self._calls += 1
        try:
            await self._take_a_turn(seconds)
            try:
                self._require_not_paused()
                return await self._counted(call, about, seconds)
            finally:
                self._turns.release()
        finally:
            self._calls -= 1

    async def insist(
        self, call: Callable[[Anchor], Awaitable[Answer]], *, seconds: float = _CALL_SECONDS
    ) -> Answer:
        """Whether or not it is paused, for a person who needs its word."""
        try:
            async with asyncio.timeout(seconds):
                return await call(self.anchor)
        except (AnchorError, BridgeError, SQLAlchemyError):  # The others are our signer's and our database's.
            raise
        except TimeoutError:
            raise Unavailable(f"{self.name} gave no answer in {seconds:g} s") from None
        except Exception as error:
            # An adapter's fault proves nothing about the order. Its message may quote a secret.
            raise Unavailable(f"the client of {self.name} failed with {type(error).__name__}") from error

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

    def _require_not_paused(self) -> None:
        if time.monotonic() < self._paused_until:
            raise Unavailable(f"{self.name} is paused, after failing again and again")

    async def _take_a_turn(self, seconds: float) -> None:
        try:
            async with asyncio.timeout(seconds if self._turns.locked() else None):
                await self._turns.acquire()
        except TimeoutError:
            raise Busy(self.name) from None

    async def _counted(
        self, call: Callable[[Anchor], Awaitable[Answer]], about: str | None, seconds: float
    ) -> Answer:
        asked_at = time.monotonic()
        try:
            answer = await self.insist(call, seconds=seconds)
        except Unavailable:
            self._failed(about)
            raise
        except AnchorError:
            self._answered(asked_at)
            raise
        if answer is not None:  # That it has no quote may be known without asking it.
            self._answered(asked_at)
        return answer

    def _count(self, result: str) -> None:
        self.results[result] += 1
        self._latest[result] = time.monotonic()

    def _answered(self, asked_at: float) -> None:
        self._count("answered")
        took = time.monotonic() - asked_at
        usual = self._answer_seconds or took
        self._answer_seconds = usual + _WEIGHT_OF_LATEST * (took - usual)
        self._failing.clear()
        self._next_pause = _FIRST_PAUSE_SECONDS

    def _failed(self, about: str | None) -> None:
        self._count("failed")
        if len(self._failing) < _FAILURES_TO_PAUSE:
            self._failing.add(about or object())
        if len(self._failing) == _FAILURES_TO_PAUSE and (now := time.monotonic()) >= self._paused_until:
            log.warning("anchor paused", anchor=self.name, seconds=self._next_pause)
            self._paused_until = now + self._next_pause
            self._next_pause = min(2 * self._next_pause, _LONGEST_PAUSE_SECONDS)
