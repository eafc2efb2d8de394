"""What a worker does for its shard's dealings with the others."""

import asyncio

import structlog

from corridor.app import Corridor
from corridor.company_rows import level_copies
from corridor.shards import Question
from corridor.transfers.settling import settle_if_short

log = structlog.get_logger()

_LEVEL_SECONDS = 5


async def keep_shards_in_step(shard: Corridor) -> None:
    if len(shard.shards.all) > 1:
        seconds = shard.settings.deposit_poll_seconds
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(_repeat(level_copies, shard, min(seconds, _LEVEL_SECONDS)))
            tasks.create_task(_repeat(settle_if_short, shard, seconds))


async def _repeat(duty: Question[object], shard: Corridor, seconds: float) -> None:
    while True:
        try:
            await duty(shard)
        except Exception as error:  # Another shard's trouble must not stop this one's worker.
            log.warning("could not keep the shards in step", doing=duty.__name__, error=type(error).__name__)
        await asyncio.sleep(seconds)
