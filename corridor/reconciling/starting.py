"""Reconciling in the background, for a caller that cannot wait for the end."""

import asyncio

import structlog

from corridor.app import Corridor
from corridor.reconciling.job import reconcile

log = structlog.get_logger()


async def start_runs(app: Corridor, *, full: bool) -> list[int]:
    """Returns the runs' numbers, one for each shard that is up."""
    answers = await app.shards.ask_all(lambda shard: _start(shard, full))
    return list(answers.by_shard.values())


async def _start(shard: Corridor, full: bool) -> int:
    begun: asyncio.Future[int] = asyncio.get_running_loop().create_future()

    async def run() -> None:
        try:
            await reconcile(shard, full=full, on_start=begun.set_result)
        except Exception as error:
            if not begun.done():
                begun.set_exception(error)
            else:
                log.error("a reconciliation broke off", error=type(error).__name__)

    shard.shards.in_background(run())
    return await asyncio.shield(begun)
