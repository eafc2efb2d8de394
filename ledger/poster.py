"""Posting for callers that have no transaction of their own: those that wait together share a commit."""

import asyncio
from collections.abc import Sequence

from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import AsyncEngine

from ledger.batching import Batcher
from ledger.entries import Entry
from ledger.errors import LedgerError
from ledger.journal import Booking, post, post_each


class Poster:
    def __init__(self, database: AsyncEngine) -> None:
        self._database = database
        self._batcher = Batcher(self._post_all, lanes=2)
        self.close = self._batcher.close

    def post(self, entries: Sequence[Entry]) -> asyncio.Future[list[Booking]]:
        """As `ledger.post`. They are durable once this returns."""
        return self._batcher.submit(entries)

    async def _post_all(self, lists: list[Sequence[Entry]]) -> Sequence[list[Booking] | LedgerError]:
        try:
            async with self._database.begin() as connection:
                return await post_each(connection, lists)
        except IntegrityError:  # One of them lost a race for its key, which must not fail the others.
            return [await self._post_alone(each) for each in lists]

    async def _post_alone(self, entries: Sequence[Entry]) -> list[Booking] | LedgerError:
        try:
            async with self._database.begin() as connection:
                return await post(connection, entries)
        except LedgerError as refusal:
            return refusal
