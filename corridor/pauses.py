"""The question that every send asks first: has a person paused it?"""

import asyncio
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, Any

from sqlalchemy.exc import DBAPIError

from corridor.saga import Wait
from corridor.shards import QUICK_SECONDS, ShardDown

if TYPE_CHECKING:
    from corridor.app import Corridor

EVERYTHING = "*"
WAITING_FOR = "a person to resume"
_RECHECK_SECONDS = 60  # Resuming wakes them sooner.
_DECISIONS = f"""
    select coalesce(json_agg(json_build_array(extract(epoch from changed_at), paused, route)), '[]')
    from pause_decisions where route in ('{EVERYTHING}', q #>> '{{}}')
"""


async def wait_if_paused(app: "Corridor", route: str | None = None) -> None:
    """Every shard that is up is asked, since this one may have just come back and not been levelled yet."""
    decisions = await app.lookups.ask(_DECISIONS, route)
    others = [_decisions_on(each, route) for each in app.shards.all if each is not app]
    latest = {name: paused for _, paused, name in sorted(chain(decisions, *await asyncio.gather(*others)))}
    if any(latest.values()):
        what = "all sending" if latest.get(EVERYTHING) else f"the route {route}"
        raise Wait(f"{WAITING_FOR} {what}", seconds=_RECHECK_SECONDS, queued=True)


async def wake_the_paused(shard: "Corridor") -> None:
    await shard.engine.signal_all(waiting_for=WAITING_FOR)


async def _decisions_on(other: "Corridor", route: str | None) -> Any:
    with suppress(ShardDown, DBAPIError):  # A shard's trouble stops only its own customers.
        return await other.shards.ask(
            other, lambda shard: shard.lookups.ask(_DECISIONS, route), seconds=QUICK_SECONDS
        )
    return []
