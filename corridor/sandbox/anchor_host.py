"""Starts and stops the anchors and the far side, whichever network they are on."""

import asyncio
import logging
import socket
import sqlite3
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Self

import aiohttp
from aiohttp import web
from stellar_sdk import Keypair

from corridor.sandbox.anchor.controls import dialect_named
from corridor.sandbox.anchor.far_side import FarSide
from corridor.sandbox.anchor.horizon_client import RETRY_SECONDS, HorizonClient, HorizonError
from corridor.sandbox.anchor.service import Anchor
from corridor.sandbox.anchor.terms import ANCHORS
from corridor.sandbox.serving import application, domain_of, listen, serve
from corridor.sandbox.storage import open_database, stored_keypair

_log = logging.getLogger(__name__)


class AnchorHost(ABC):
    """What `Sandbox` and `AnchorsOnly` have in common. All of it is set once the context is open."""

    horizon_url: str
    network_passphrase: str
    far_side_url: str
    issuer: Keypair
    anchors: dict[str, Anchor]

    def __init__(self, folder: Path, dialect: str) -> None:
        self._quirks = dialect_named(dialect)
        self._folder = folder
        self._stack = AsyncExitStack()
        self.requests: dict[str, Counter[str]] = {}  # By service, then by method and route.

    async def __aenter__(self) -> Self:
        try:
            database = self._stack.enter_context(open_database(self._folder))
            self.issuer = stored_keypair(database, "issuer")
            self._session = await self._stack.enter_async_context(aiohttp.ClientSession())
            await self._prepare_network(database)
            await self._start_anchors(database)
        except BaseException:
            await self._stack.aclose()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._stack.aclose()

    @property
    def _usdc(self) -> str:
        return f"USDC:{self.issuer.public_key}"

    @abstractmethod
    async def _prepare_network(self, database: sqlite3.Connection) -> None:
        """See to it that `horizon_url` serves the issuer's account, and the anchors' with trustlines."""

    async def _start_anchors(self, database: sqlite3.Connection) -> None:
        horizon = HorizonClient(self._session, self.horizon_url, self.network_passphrase)
        self.anchors = {}
        for terms in ANCHORS:
            listener = self._listen(database, terms.name)
            anchor = Anchor(database, horizon, terms, self._quirks, domain_of(listener), self._usdc)
            self.anchors[terms.name] = anchor
            await self._serve(terms.name, anchor.application(), listener)
            for job in anchor.jobs(self._session):
                self._keep_running(job)
            if isinstance(anchor.rail, FarSide):
                await self._start_far_side(database, anchor.rail)

    async def _start_far_side(self, database: sqlite3.Connection, far_side: FarSide) -> None:
        listener = self._listen(database, "far side")
        await self._serve("far side", application(far_side.routes()), listener)
        self.far_side_url = f"http://{domain_of(listener)}"

    async def _serve(self, service: str, app: web.Application, listener: socket.socket) -> None:
        answered = self.requests[service] = Counter()

        async def count(request: web.Request, _: web.StreamResponse) -> None:
            route = request.match_info.route.resource
            answered[f"{request.method} {route.canonical}" if route else "unknown"] += 1

        app.on_response_prepare.append(count)
        await self._stack.enter_async_context(serve(app, listener))

    def _listen(self, database: sqlite3.Connection, service: str) -> socket.socket:
        return self._stack.enter_context(listen(database, service))

    def _keep_running(self, job: Callable[[], Awaitable[None]]) -> None:
        task = asyncio.create_task(_retry_for_ever(job))
        self._stack.push_async_callback(asyncio.wait, [task])
        self._stack.callback(task.cancel)


async def _retry_for_ever(job: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await job()
        except HorizonError as error:
            _log.warning("A sandbox anchor got no answer from Horizon and will retry: %s", error)
            await asyncio.sleep(error.pause_seconds)
        except Exception:
            _log.exception("A sandbox anchor failed and will retry")
            await asyncio.sleep(RETRY_SECONDS)
