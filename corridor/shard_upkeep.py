"""What a worker does for its shard's dealings with the others."""

import asyncio

import structlog

from corridor.app import Corridor
from corridor.company_rows import level_copies
from corridor.transfers.settling import settle_if_short

log = structlog.get_logger()


async def keep_shards_in_step(shard: Corridor) -> None:
    while len(shard.shards.all) > 1:
        for duty in (level_copies, settle_if_short):
            try:
                await duty(shard)
            except Exception as error:  # Another shard's trouble must not stop this one's worker.
                log.warning(
                    "could not keep the shards in step", doing=duty.__name__, error=type(error).__name__
                )
        await asyncio.sleep(shard.settings.deposit_poll_seconds)
