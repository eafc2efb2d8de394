"""One anchor: its parts put together, its SEP-1 file and the refunds that it owes."""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler
from stellar_sdk import Keypair

from corridor.sandbox.anchor.callbacks import Callbacks
from corridor.sandbox.anchor.controls import Controls
from corridor.sandbox.anchor.dialects import Dialect
from corridor.sandbox.anchor.far_side import FarSide
from corridor.sandbox.anchor.horizon_client import HorizonClient
from corridor.sandbox.anchor.kyc import Kyc
from corridor.sandbox.anchor.login import Login
from corridor.sandbox.anchor.order_book import Delivery, Order
from corridor.sandbox.anchor.orders import Orders
from corridor.sandbox.anchor.payouts import Payouts
from corridor.sandbox.anchor.quoting import Quoting
from corridor.sandbox.anchor.records import Records
from corridor.sandbox.anchor.stellar_rail import StellarRail
from corridor.sandbox.anchor.terms import Terms
from corridor.sandbox.anchor.withdrawals import Withdrawals
from corridor.sandbox.serving import Refusal, application
from corridor.sandbox.storage import stored_keypair

_POLL_SECONDS = 0.1
_LEDGERS_BEFORE_REFUND = 2


def anchor_keypair(database: sqlite3.Connection, terms: Terms) -> Keypair:
    return stored_keypair(database, f"{terms.name} account")


class Anchor(Controls):
    def __init__(
        self,
        database: sqlite3.Connection,
        horizon: HorizonClient,
        terms: Terms,
        quirks: Dialect,
        domain: str,
        asset: str,
    ) -> None:
        super().__init__(terms, quirks)
        self.protocol = terms.protocol
        self.currency = terms.currency
        self.domain = domain
        self.keypair = anchor_keypair(database, terms)
        self.account = self.keypair.public_key
        self._horizon = horizon
        self._orders = Orders(database, self, self.account, asset)
        self._records = Records(self, self.account, asset)
        self._login = Login(database, self, domain, horizon.passphrase)
        self.signing_key = self._login.signing_key
        self.rail = (
            FarSide(database, self._orders)
            if terms.leaves_hub
            else StellarRail(database, horizon, self._orders, self.keypair)
        )

    def deliveries(self) -> list[Delivery]:
        """Return every payout made to a recipient, oldest first, even if it later bounced."""
        return self._orders.book.deliveries()

    def orders(self) -> list[Order]:
        """Return every order, oldest first. Unlike a client's read, this moves none of them on."""
        return self._orders.book.all()

    def application(self) -> web.Application:
        @web.middleware
        async def unless_down(request: web.Request, handler: Handler) -> web.StreamResponse:
            if self.down:
                raise Refusal("this anchor is down", 503)
            return await handler(request)

        ordering = Withdrawals if self.protocol == "sep6" else Payouts
        app = application(
            [
                web.get("/.well-known/stellar.toml", self._stellar_toml),
                *self._login.routes(),
                *Kyc(self, self._orders, self._login).routes(),
                *Quoting(self, self._orders, self._login).routes(),
                *ordering(self, self._orders, self._records, self._login).routes(),
            ]
        )
        app.middlewares.append(unless_down)
        return app

    def jobs(self, session: aiohttp.ClientSession) -> list[Callable[[], Awaitable[None]]]:
        callbacks = Callbacks(session, self, self._orders, self._records, self._login)
        watching = [self.rail.watch] if isinstance(self.rail, StellarRail) else []
        return [self._send_refunds, callbacks.send, *watching]

    async def _send_refunds(self) -> None:
        book, owing = self._orders.book, self._orders.owing
        while await owing.wait():
            await asyncio.sleep(_POLL_SECONDS)
            if due := book.refunds_due():
                await self._horizon.wait_for_ledgers(_LEDGERS_BEFORE_REFUND)
                # One at a time and oldest first, so that no two refunds take the same sequence number.
                for order in due:
                    self._orders.end_refund(order, await self.rail.refund(order))
            if not book.owes_refunds():
                owing.clear()

    async def _stellar_toml(self, request: web.Request) -> web.Response:
        code, issuer = self._orders.asset.split(":")
        # The other name for loopback stands in for an API host.
        elsewhere = f"localhost:{self.domain.rpartition(':')[2]}"
        auth_host = elsewhere if self.quirks.auth_on_another_host else self.domain
        ordering = "TRANSFER_SERVER" if self.protocol == "sep6" else "DIRECT_PAYMENT_SERVER"
        lines = [
            f'NETWORK_PASSPHRASE = "{self._horizon.passphrase}"',
            f'ACCOUNTS = ["{self.account}"]',
            f'SIGNING_KEY = "{self.signing_key}"',
            f'WEB_AUTH_ENDPOINT = "http://{auth_host}/auth"',
            f'KYC_SERVER = "http://{self.domain}/kyc"',
            f'{ordering} = "http://{self.domain}/{self.protocol}"',
            *([f'ANCHOR_QUOTE_SERVER = "http://{self.domain}/sep38"'] if self.quoting else []),
            "",
            "[[CURRENCIES]]",
            f'code = "{code}"',
            f'issuer = "{issuer}"',
        ]
        return web.Response(text="\n".join(lines) + "\n")
