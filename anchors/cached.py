"""Something that is read once for all who are waiting, and then kept."""

import math
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from ledger.batching import shared

Value = TypeVar("Value")

INFO_SECONDS = 300  # How long an anchor's word on its terms, or on a person, is taken to hold.


class Cached(Generic[Value]):
    def __init__(self, read: Callable[[], Awaitable[Value]], seconds: float = math.inf) -> None:
        self._read = read
        self._seconds = seconds
        self._value: Value | None = None
        self._until = 0.0
        self._readings = shared(self._read_for_all)
        self.close = self._readings.close

    async def get(self) -> Value:
        if self._value is not None and time.monotonic() < self._until:
            return self._value
        return await self._readings.submit(None)

    def forget(self, stale: Value) -> None:
        """A newer value is kept, so that many who found the old one stale cause one reading."""
        if self._value is stale:
            self._value = None

    async def _read_for_all(self, callers: list[None]) -> Value:
        if self._value is None or time.monotonic() >= self._until:
            self._value = await self._read()
            self._until = time.monotonic() + self._seconds
        return self._value
