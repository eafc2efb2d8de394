"""Starts and stops the whole sandbox."""

import asyncio
import logging
import socket
import sqlite3
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Self

import aiohttp
from stellar_sdk import Keypair

from corridor.errors import CorridorError
from corridor.sandbox.anchor.far_side import FarSide
from corridor.sandbox.anchor.horizon_client import HorizonClient
from corridor.sandbox.anchor.orders import Orders
from corridor.sandbox.anchor.service import Anchor, Rail
from corridor.sandbox.anchor.stellar_rail import StellarRail
from corridor.sandbox.anchor.terms import MXN, NGN, Terms
from corridor.sandbox.formats import MAX_AMOUNT
from corridor.sandbox.horizon.problems import problem_reply
from corridor.sandbox.horizon.reading import Reading
from corridor.sandbox.horizon.submitting import Submitting
from corridor.sandbox.network.accounts import Draft, Trustline
from corridor.sandbox.network.clock import LedgerClock
from corridor.sandbox.network.core import Network
from corridor.sandbox.network.envelopes import PASSPHRASE
from corridor.sandbox.network.friendbot import FUNDERS, STARTING_BALANCE, Friendbot
from corridor.sandbox.network.history import History
from corridor.sandbox.network.ledgers import TOTAL_COINS
from corridor.sandbox.serving import application, domain_of, listen, serve
from corridor.sandbox.storage import open_database, stored_keypair

_log = logging.getLogger(__name__)

# A paging token has twenty bits for a transaction's place in its ledger.
_MAX_CAPACITY = 2**20 - 1
_RETRY_SECONDS = 1


class Sandbox:
    """Horizon, two anchors and the far side, served on loopback while the context is open."""

    network_passphrase = PASSPHRASE
    horizon_url: str
    far_side_url: str
    issuer: Keypair
    anchors: dict[str, Anchor]

    def __init__(self, folder: Path, ledger_seconds: float = 1.0, capacity: int = 1000) -> None:
        if not 1 <= capacity <= _MAX_CAPACITY:
            raise CorridorError(f"A ledger must hold from 1 to {_MAX_CAPACITY} operations, not {capacity}")
        self._folder = folder
        self._capacity = capacity
        self._clock = LedgerClock(ledger_seconds)
        self._stack = AsyncExitStack()

    @property
    def ledger_seconds(self) -> float:
        return self._clock.seconds

    @ledger_seconds.setter
    def ledger_seconds(self, seconds: float) -> None:
        self._clock.set_seconds(seconds)

    def pause(self) -> None:
        """Close no more ledgers, except through `close_ledger`. Envelopes are still admitted."""
        self._clock.set_paused(True)

    def resume(self) -> None:
        self._clock.set_paused(False)

    async def close_ledger(self) -> None:
        self._clock.tick()

    async def __aenter__(self) -> Self:
        try:
            database = self._stack.enter_context(open_database(self._folder))
            self.issuer = stored_keypair(database, "issuer")
            await self._start_network(database)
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

    async def _start_network(self, database: sqlite3.Connection) -> None:
        funders = [stored_keypair(database, f"friendbot {number}") for number in range(FUNDERS)]

        def genesis(draft: Draft) -> None:
            draft.create(self.issuer.public_key, STARTING_BALANCE)
            for terms in (MXN, NGN):
                anchor = draft.create(_anchor_keypair(database, terms).public_key, STARTING_BALANCE)
                anchor.trustlines[self._usdc] = Trustline(0, MAX_AMOUNT, draft.ledger)
            remainder = TOTAL_COINS - sum(account.balance for account in draft.changed.values() if account)
            for funder in funders:
                draft.create(funder.public_key, remainder // FUNDERS)

        network = Network(History(database), self._clock, self._capacity, genesis)
        friendbot = Friendbot(network, funders)
        self._stack.enter_context(self._clock.driving(friendbot.close_ledger))
        routes = [*Reading(network).routes(), *Submitting(network, friendbot).routes()]
        listener = self._listen(database, "horizon")
        await self._stack.enter_async_context(serve(application(routes, problem_reply), listener))
        self.horizon_url = f"http://{domain_of(listener)}"

    async def _start_anchors(self, database: sqlite3.Connection) -> None:
        session = await self._stack.enter_async_context(aiohttp.ClientSession())
        horizon = HorizonClient(session, self.horizon_url, PASSPHRASE)
        mxn, ngn = (
            Orders(database, terms, _anchor_keypair(database, terms).public_key, self._usdc)
            for terms in (MXN, NGN)
        )

        stellar = StellarRail(database, horizon, mxn, _anchor_keypair(database, MXN))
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

    def _listen(self, database: sqlite3.Connection, service: str) -> socket.socket:
        return self._stack.enter_context(listen(database, service))

    def _keep_running(self, job: Callable[[], Awaitable[None]]) -> None:
        task = asyncio.create_task(_retry_for_ever(job))
        self._stack.push_async_callback(asyncio.wait, [task])
        self._stack.callback(task.cancel)


def _anchor_keypair(database: sqlite3.Connection, terms: Terms) -> Keypair:
    return stored_keypair(database, f"{terms.name} account")


async def _retry_for_ever(job: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await job()
        except (aiohttp.ClientError, TimeoutError) as error:
            _log.info("A sandbox anchor got no answer from Horizon and will retry: %r", error)
        except Exception:
            _log.exception("A sandbox anchor failed and will retry")
        await asyncio.sleep(_RETRY_SECONDS)
