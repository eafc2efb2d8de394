"""The destination shard's side of a transfer. Each call goes by the credit's key, so a repeat is harmless."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sqlalchemy.ext.asyncio import AsyncEngine

import ledger
from ledger import Entry, LedgerError
from ledger.batching import Batcher
from ledger.journal import Booking

if TYPE_CHECKING:
    from corridor.app import Corridor

_IS_BOOKED = "exists (select from ledger_entries where key = q #>> '{}' and kind <> 'tombstone')"
_TAKES_CREDITS = "select frozen_at is null from customers where name = q #>> '{}'"


class Credits:
    """Those that wait together share a commit."""

    def __init__(self, database: AsyncEngine) -> None:
        self._database = database
        self._batcher = Batcher(self._post_all)
        self.post, self.close = self._batcher.submit, self._batcher.close

    async def tombstone(self, credit: Entry) -> bool:
        """True if the credit got there first. Otherwise it now never will."""
        async with self._database.begin() as connection:
            return await ledger.tombstone(connection, credit.key) is not None

    async def _post_all(self, credits: list[Entry]) -> Sequence[list[Booking] | LedgerError]:
        async with self._database.begin() as connection:
            return await ledger.post_each(connection, [[each] for each in credits])


async def is_booked(shard: "Corridor", credit: Entry) -> bool:
    return bool(await shard.lookups.ask(_IS_BOOKED, credit.key))


async def takes_credits(shard: "Corridor", customer: str) -> bool | None:
    """None if there is no such customer."""
    answer: bool | None = await shard.lookups.ask(_TAKES_CREDITS, customer)
    return answer
