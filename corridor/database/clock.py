"""The database's time, which every process shares, whatever its own clock says."""

import time
from datetime import UTC, datetime

from sqlalchemy.ext.asyncio import AsyncEngine

from ledger.batching import Batcher, query

_TRUSTED_SECONDS = 30


class Clock:
    """Counts on from its last reading, so it asks the database twice a minute at most."""

    def __init__(self, database: AsyncEngine) -> None:
        self._database = database.execution_options(isolation_level="AUTOCOMMIT")
        self._offset = 0.0
        self._read_at = -float("inf")
        self._readings = Batcher(self._read)
        self.close = self._readings.close

    async def now(self) -> datetime:
        if time.monotonic() - self._read_at > _TRUSTED_SECONDS:
            await self._readings.submit(None)
        return datetime.fromtimestamp(time.monotonic() + self._offset, UTC)

    def set(self, seconds: float) -> float:
        """Take a reading that has just come with another answer. Returns its lead over `time.monotonic`."""
        self._read_at = time.monotonic()
        self._offset = seconds - self._read_at
        return self._offset

    async def _read(self, waiting: list[None]) -> list[None]:
        async with self._database.connect() as connection:
            self.set(await query(connection, "select extract(epoch from clock_timestamp())::text"))
        return waiting
