"""Starts and stops the anchors and the far side, whichever network they are on."""

import asyncio
import logging
import socket
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Self

import aiohttp
from stellar_sdk import Keypair

from corridor.sandbox.anchor.far_side import FarSide
from corridor.sandbox.anchor.horizon_client import RETRY_SECONDS, HorizonClient, HorizonError
from corridor.sandbox.anchor.orders import Orders
from corridor.sandbox.anchor.service import Anchor, Rail
from corridor.sandbox.anchor.stellar_rail import StellarRail
from corridor.sandbox.anchor.terms import MXN, NGN, Terms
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

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._stack = AsyncExitStack()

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
        mxn, ngn = self._orders(database, MXN), self._orders(database, NGN)

        stellar = StellarRail(database, horizon, mxn, anchor_keypair(database, MXN))
        self._keep_running(stellar.watch)

        far_side = FarSide(database, ngn)
        listener = self._listen(database, "far side")
        await self._stack.enter_async_context(serve(application(far_side.routes()), listener))
        self.far_side_url = f"http://{domain_of(listener)}"

        self.anchors = {
            MXN.name: await self._start_anchor(database, horizon, mxn, stellar),
            NGN.name: await self._start_anchor(database, horizon, ngn, far_side),
        }

    async def _start_anchor(
        self, database: sqlite3.Connection, horizon: HorizonClient, orders: Orders, rail: Rail
    ) -> Anchor:
        listener = self._listen(database, orders.terms.name)
        anchor = Anchor(database, domain_of(listener), horizon, orders, rail)
        await self._stack.enter_async_context(serve(application(anchor.routes()), listener))
        self._keep_running(anchor.send_refunds)
        return anchor

    def _orders(self, database: sqlite3.Connection, terms: Terms) -> Orders:
        return Orders(database, terms, anchor_keypair(database, terms).public_key, self._usdc)

    def _listen(self, database: sqlite3.Connection, service: str) -> socket.socket:
        return self._stack.enter_context(listen(database, service))

    def _keep_running(self, job: Callable[[], Awaitable[None]]) -> None:
        task = asyncio.create_task(_retry_for_ever(job))
        self._stack.push_async_callback(asyncio.wait, [task])
        self._stack.callback(task.cancel)


def anchor_keypair(database: sqlite3.Connection, terms: Terms) -> Keypair:
    return stored_keypair(database, f"{terms.name} account")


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
