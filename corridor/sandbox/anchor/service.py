"""One anchor: its endpoints, its SEP-1 file and the refunds that it owes."""

import asyncio
import sqlite3
from typing import Protocol

from aiohttp import web

from corridor.sandbox.anchor.customers import Customers
from corridor.sandbox.anchor.horizon_client import HorizonClient
from corridor.sandbox.anchor.login import Login
from corridor.sandbox.anchor.orders import Delivery, Order, Orders
from corridor.sandbox.anchor.payouts import Payouts

_POLL_SECONDS = 0.1
_LEDGERS_BEFORE_REFUND = 2


class Rail(Protocol):
    async def refund(self, order: Order) -> str | None:
        """Send an order's money back and return the refund's id, or None if it failed. Safe to repeat."""


class Anchor:
    def __init__(
        self, database: sqlite3.Connection, domain: str, horizon: HorizonClient, orders: Orders, rail: Rail
    ) -> None:
        self._horizon = horizon
        self._orders = orders
        self._rail = rail
        self._login = Login(database, orders.terms.name, domain, horizon.passphrase)
        self._customers = Customers(database, orders.terms, self._login)
        self.domain = domain
        self.account = orders.account
        self.signing_key = self._login.signing_key

    def deliveries(self) -> list[Delivery]:
        """Return every payout made to a recipient, oldest first, even if it later bounced."""
        return self._orders.deliveries()

    def orders(self) -> list[Order]:
        """Return every order, oldest first. Unlike a client's read, this sets off no bounce."""
        return self._orders.all()

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/.well-known/stellar.toml", self._stellar_toml),
            *self._login.routes(),
            *self._customers.routes(),
            *Payouts(self._orders, self._customers, self._login).routes(),
        ]

    async def send_refunds(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if due := self._orders.refunds_due():
                await self._horizon.wait_for_ledgers(_LEDGERS_BEFORE_REFUND)
                # One at a time and oldest first, so that no two refunds take the same sequence number.
                for order in due:
                    self._orders.end_refund(order, await self._rail.refund(order))

    async def _stellar_toml(self, request: web.Request) -> web.Response:
        code, issuer = self._orders.asset.split(":")
        lines = [
            f'NETWORK_PASSPHRASE = "{self._horizon.passphrase}"',
            f'ACCOUNTS = ["{self.account}"]',
            f'SIGNING_KEY = "{self.signing_key}"',
            f'WEB_AUTH_ENDPOINT = "http://{self.domain}/auth"',
            f'KYC_SERVER = "http://{self.domain}/kyc"',
            f'DIRECT_PAYMENT_SERVER = "http://{self.domain}/sep31"',
            "",
            "[[CURRENCIES]]",
            f'code = "{code}"',
            f'issuer = "{issuer}"',
        ]
        return web.Response(text="\n".join(lines) + "\n")
