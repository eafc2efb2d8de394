"""Signed notices of an order's new status. Each is tried once."""

import ipaddress
import logging
import time
from base64 import b64encode

import aiohttp
import orjson
from yarl import URL

from corridor.sandbox.anchor.controls import Controls
from corridor.sandbox.anchor.login import Login
from corridor.sandbox.anchor.order_book import Order
from corridor.sandbox.anchor.orders import Orders
from corridor.sandbox.anchor.records import Records
from corridor.sandbox.serving import Refusal

_TIMEOUT = aiohttp.ClientTimeout(total=5)

_log = logging.getLogger(__name__)


def loopback_url(text: str) -> str:
    try:
        url = URL(text)
        if url.scheme in ("http", "https") and (
            url.host == "localhost" or ipaddress.ip_address(url.host or "").is_loopback
        ):
            return str(url)
    except ValueError:
        pass
    raise Refusal("the sandbox calls back only to http and https URLs on loopback")


class Callbacks:
    def __init__(
        self,
        session: aiohttp.ClientSession,
        controls: Controls,
        orders: Orders,
        records: Records,
        login: Login,
    ) -> None:
        self._session = session
        self._controls = controls
        self._orders = orders
        self._records = records
        self._login = login

    async def send(self) -> None:
        while True:
            order = await self._orders.to_announce.get()
            try:
                await self._post(order, URL(str(order.callback)))
            except (aiohttp.ClientError, TimeoutError) as error:
                _log.info("A sandbox anchor's callback for order %s was lost: %r", order.id, error)

    async def _post(self, order: Order, url: URL) -> None:
        record = self._records.record(order)
        if record["status"] == "completed" and self._controls.quirks.last_callback_is_stale:
            record |= {"status": "pending_external", "completed_at": None}
        body, now = orjson.dumps({"transaction": record}), int(time.time())
        host = url.raw_authority.rpartition("@")[2]
        signature = b64encode(self._login.sign(f"{now}.{host}.".encode() + body)).decode()
        headers = {"Content-Type": "application/json", "Signature": f"t={now}, s={signature}"}
        # A redirect could lead away from loopback.
        async with self._session.post(
            url, data=body, headers=headers, timeout=_TIMEOUT, allow_redirects=False
        ):
            pass
