"""The question that every send asks first: has a person paused it?"""

import sys

from sqlalchemy.ext.asyncio import AsyncEngine

from corridor.saga import Wait
from ledger.batching import Batcher, query

EVERYTHING = "*"
WAITING_FOR = "a person to resume"
_RECHECK_SECONDS = 60  # Resuming wakes them sooner.


class Pauses:
    def __init__(self, database: AsyncEngine) -> None:
        self._database = database.execution_options(isolation_level="AUTOCOMMIT")
        self._reads = Batcher(self._read_for_all, most=sys.maxsize)
        self.close = self._reads.close

    async def wait_if_paused(self, route: str | None = None) -> None:
        paused = await self._reads.submit(None)
        if EVERYTHING in paused or route in paused:
            what = "all sending" if EVERYTHING in paused else f"the route {route}"
            raise Wait(f"{WAITING_FOR} {what}", seconds=_RECHECK_SECONDS, queued=True)

    async def _read_for_all(self, callers: list[None]) -> list[list[str]]:
        async with self._database.connect() as connection:
            return [await query(connection, "select json_agg(route)::text from pauses") or []] * len(callers)
