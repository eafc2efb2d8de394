"""The database's time, which every process shares, whatever its own clock says."""

import time
from contextlib import suppress
from datetime import UTC, datetime

from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.ext.asyncio import AsyncEngine

from ledger.batching import query, shared

_TRUSTED_SECONDS = 30


class Clock:
    """Counts on from its last reading, so it asks the database twice a minute at most."""

    def __init__(self, database: AsyncEngine) -> None:
        self._database = database.execution_options(isolation_level="AUTOCOMMIT")
        self._offset = 0.0
        self._read_at: float | None = None
        self._readings = shared(self._read)
        self.close = self._readings.close

    async def now(self) -> datetime:
        offset = await self.offset()
        return datetime.fromtimestamp(time.monotonic() + offset, UTC)

    async def offset(self) -> float:
        """Its lead over `time.monotonic`."""
        if self._read_at is None:
            await self._readings.submit(None)
        elif time.monotonic() - self._read_at > _TRUSTED_SECONDS:
            with suppress(SQLAlchemyError):  # The old reading is still good to a fraction of a second.
                await self._readings.submit(None)
        return self._offset

    def set(self, seconds: float) -> float:
        """Take a reading that has just come with another answer. Returns the offset."""
        self._read_at = time.monotonic()
        self._offset = seconds - self._read_at
        return self._offset

    async def _read(self, callers: list[None]) -> None:
        async with self._database.connect() as connection:
            self.set(await query(connection, "select extract(epoch from clock_timestamp())::text"))
