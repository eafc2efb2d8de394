"""The Corridor that clients and operators use. It runs no worker."""

import asyncio
from contextlib import AsyncExitStack

from sqlalchemy.exc import DBAPIError

from bridge import Unavailable
from corridor.app import open_corridor
from corridor.saga import StaleLeaseError
from corridor.saga.commits import is_passing


class Desk:
    def __init__(self):
        self._open = asyncio.Event()
        self._cleanup = AsyncExitStack()
        self._calls = set()

    async def open(self, settings):
        self._app = await self._cleanup.enter_async_context(open_corridor(settings))
        self._open.set()

    async def close(self):
        """Cut off the calls under way. They are made again once it is open."""
        self._open.clear()
        while self._calls:
            for call in self._calls:
                call.cancel()
            await asyncio.wait(self._calls, timeout=1)
        await self._cleanup.aclose()

    async def call(self, action, *arguments, **options):
        """Await `action(app, ...)`, again and again until it gets an answer."""
        while True:
            while not self._open.is_set():
                await self._open.wait()
            call = asyncio.create_task(action(self._app, *arguments, **options))
            self._calls.add(call)
            call.add_done_callback(self._calls.discard)
            try:
                return await call
            except asyncio.CancelledError:
                if asyncio.current_task().cancelling():
                    raise
            except (Unavailable, StaleLeaseError):
                pass
            except DBAPIError as error:
                if not is_passing(error):
                    raise
            await asyncio.sleep(0.2)
