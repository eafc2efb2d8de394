from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

from corridor.app import Corridor
from corridor.metrics.heartbeats import beating

if TYPE_CHECKING:
    from fastapi import FastAPI


@asynccontextmanager
async def watched_worker(app: Corridor) -> AsyncIterator[None]:
    async with AsyncExitStack() as cleanup:
        for shard in app.shards.all:
            await cleanup.enter_async_context(beating(shard))
        yield


def add_metrics(api: "FastAPI", app: Corridor) -> None:
    pass
