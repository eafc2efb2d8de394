"""The way to one anchor. It keeps track of how the anchor answers, and pauses one that keeps failing."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import TypeVar

import structlog
from sqlalchemy.exc import SQLAlchemyError

from anchors import Anchor, AnchorError, Unavailable
from bridge import BridgeError
from corridor.anchor_line import Line

log = structlog.get_logger()

Answer = TypeVar("Answer")

_FAILURES_TO_PAUSE = 5
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1, 60
_CALL_SECONDS = 120
_WEIGHT_OF_LATEST = 0.1  # In the moving average of its time to answer.


class AnchorGate:
    def __init__(self, name: str, anchor: Anchor) -> None:
        self.name = name
        self.anchor = anchor
        self.line = Line(name)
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
        async with self.line.call(seconds) if waits_its_turn else nullcontext():
            self._require_not_paused()  # It may have been paused while this waited.
            return await self._counted(call, about, seconds)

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

    def _require_not_paused(self) -> None:
        if time.monotonic() < self._paused_until:
            raise Unavailable(f"{self.name} is paused, after failing again and again")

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
