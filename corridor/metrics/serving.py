"""Where the worker and the API take up their metrics."""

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
        if (port := app.settings.metrics.port) is not None:
            from corridor.metrics.of_worker import serving_metrics  # A web server is slow to import.

            await cleanup.enter_async_context(serving_metrics(app, app.settings.metrics.host, port))
        for shard in app.shards.all:
            await cleanup.enter_async_context(beating(shard))
        yield


def add_metrics(api: "FastAPI", app: Corridor) -> None:
    from corridor.metrics.of_api import watch_api

    watch_api(api, app)
