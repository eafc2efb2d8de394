"""Asking the destination's shard. Each call goes by the credit's key, so a repeat is harmless."""

from typing import TYPE_CHECKING

import ledger
from ledger import Entry

if TYPE_CHECKING:
    from corridor.app import Corridor

_TAKES_CREDITS = "select frozen_at is null from customers where name = q #>> '{}'"


async def takes_credits(shard: "Corridor", customer: str) -> bool | None:
    """None if there is no such customer."""
    answer: bool | None = await shard.lookups.ask(_TAKES_CREDITS, customer)
    return answer


async def is_booked(shard: "Corridor", credit: Entry) -> bool:
    """This very credit: after a restore, its key may have been given to another request."""
    async with shard.database.connect() as connection:
        booked = await ledger.entries_for(connection, credit.reference)
    return any((each.key, dict(each.postings)) == (credit.key, credit.postings) for each in booked)


async def tombstone(shard: "Corridor", credit: Entry) -> bool:
    """True if the credit got there first. Otherwise it now never will."""
    async with shard.database.begin() as connection:
        key_was_taken = await ledger.tombstone(connection, credit.key)
    return bool(key_was_taken) and await is_booked(shard, credit)
