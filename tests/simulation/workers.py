"""Workers inside this process. Each has a thread and an event loop, so that it can be frozen anywhere."""

import asyncio
import threading
import traceback
from contextlib import suppress

import uvloop

from bridge import Unavailable
from corridor.app import open_corridor
from corridor.worker import work


class Worker:
    def __init__(self, settings, mishaps):
        self._settings = settings
        self._mishaps = mishaps
        self._loop = uvloop.new_event_loop()
        self._awake = threading.Event()
        self._crashed = False
        self._app = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def leases(self):
        """The saga and token of each lease that it believes it holds."""
        return self._app.engine.claims._held.copy() if self._app else set()

    async def freeze(self):
        """Stop it between two turns of its loop, with its sockets and transactions left open."""
        frozen = threading.Event()
        self._awake.clear()
        self._loop.call_soon_threadsafe(lambda: (frozen.set(), self._awake.wait()))
        while not frozen.is_set() and self._thread.is_alive():  # noqa: ASYNC110
            await asyncio.sleep(0.005)

    def thaw(self):
        self._awake.set()

    async def crash(self):
        """Cancel all of its tasks at once: nothing more is sent or committed, and no lease is given back."""
        self._crashed = True
        while self._thread.is_alive():
            with suppress(RuntimeError):  # Its loop has just closed.
                self._loop.call_soon_threadsafe(self._cancel_everything)
            self.thaw()
            await asyncio.to_thread(self._thread.join, 2)

    def _cancel_everything(self):
        for task in asyncio.all_tasks(self._loop):
            task.cancel()

    def _run(self):
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._work())
        except BaseException:
            if not self._crashed:
                self._mishaps.append(f"a worker died by itself:\n{traceback.format_exc()}")

    async def _work(self):
        async with open_corridor(self._settings) as self._app:
            while not self._crashed:
                # A worker that cannot reach Horizon does not start, and its supervisor tries again.
                with suppress(Unavailable):
                    await work(self._app)
                await asyncio.sleep(0.1)
