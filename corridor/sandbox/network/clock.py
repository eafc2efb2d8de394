"""Decides when ledgers close, and when Horizon shows them."""

import asyncio
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from corridor.errors import CorridorError


class LedgerClock:
    def __init__(self, seconds: float) -> None:
        self._close_ledger: Callable[[], None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._last_tick = 0.0
        self._paused = False
        self.lag_seconds = 0.0
        self.set_seconds(seconds)

    def set_seconds(self, seconds: float) -> None:
        if not 0 < seconds < math.inf:
            raise CorridorError(f"The time between ledgers must be above zero, not {seconds}")
        self.seconds = seconds
        self._schedule()

    def set_paused(self, paused: bool) -> None:
        self._paused = paused
        self._schedule()

    @contextmanager
    def driving(self, close_ledger: Callable[[], None]) -> Iterator[None]:
        self._close_ledger = close_ledger
        try:
            # At once, so that the latest close time is never that of a previous run.
            self.tick()
            yield
        finally:
            self._close_ledger = None
            self._schedule()

    def tick(self) -> None:
        if self._close_ledger is None:
            raise CorridorError("The sandbox is not running")
        self._last_tick = asyncio.get_running_loop().time()
        self._schedule()
        self._close_ledger()

    def after_the_lag(self, show: Callable[[], None]) -> None:
        if self.lag_seconds > 0:
            asyncio.get_running_loop().call_at(self._last_tick + self.lag_seconds, show)
        else:
            show()

    def _schedule(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._close_ledger and not self._paused:
            self._timer = asyncio.get_running_loop().call_at(self._last_tick + self.seconds, self.tick)
