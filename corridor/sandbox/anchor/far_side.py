"""Funding and refunds on a simulated rail beyond Stellar. The first write to a reference is final."""

import re
import sqlite3
import time
from base64 import b64encode

from aiohttp import web
from stellar_sdk import StrKey

from corridor.sandbox.anchor.order_book import Order
from corridor.sandbox.anchor.orders import Funding, Orders
from corridor.sandbox.formats import format_amount, format_time, parse_amount
from corridor.sandbox.serving import Json, Refusal, read_body, reply, required_text

_HEX_32 = "[0-9a-f]{64}"
_SCHEMA = """
CREATE TABLE IF NOT EXISTS fundings (
    reference TEXT PRIMARY KEY,
    status TEXT NOT NULL,
    at TEXT NOT NULL,
    destination TEXT,
    memo_type TEXT,
    memo TEXT,
    asset TEXT,
    amount TEXT,
    refunded TEXT
) WITHOUT ROWID
"""


class FarSide:
    def __init__(self, database: sqlite3.Connection, orders: Orders) -> None:
        self._database = database
        self._orders = orders
        database.execute(_SCHEMA)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.put("/fundings/{reference}", self._fund),
            web.get("/fundings/{reference}", self._look_up),
            web.post("/fundings/{reference}/tombstone", self._tombstone),
        ]

    async def refund(self, order: Order) -> str | None:
        with self._database:
            self._database.execute(
                "UPDATE fundings SET refunded = ? WHERE reference = ?",
                (format_amount(order.refund_amount), order.funding_id),
            )
        return order.funding_id

    async def _fund(self, request: web.Request) -> web.Response:
        funding = _funding(_reference(request), await read_body(request))
        details = (funding.destination, funding.memo_type, funding.memo, funding.asset)
        with self._database:
            first_write = self._database.execute(
                "INSERT OR IGNORE INTO fundings VALUES (?, 'funded', ?, ?, ?, ?, ?, ?, ?)",
                (
                    funding.id,
                    format_time(funding.at),
                    *details,
                    format_amount(funding.amount),
                    format_amount(0),
                ),
            ).rowcount
            if first_write:
                self._orders.receive(funding._replace(memo=_as_on_stellar(funding)))
        return self._record(funding.id)

    async def _look_up(self, request: web.Request) -> web.Response:
        return self._record(_reference(request))

    async def _tombstone(self, request: web.Request) -> web.Response:
        reference = _reference(request)
        with self._database:
            self._database.execute(
                "INSERT OR IGNORE INTO fundings (reference, status, at) VALUES (?, 'tombstoned', ?)",
                (reference, format_time(time.time())),
            )
        return self._record(reference)

    def _record(self, reference: str) -> web.Response:
        row = self._database.execute("SELECT * FROM fundings WHERE reference = ?", (reference,)).fetchone()
        if row is None:
            raise Refusal("no funding has this reference", 404)
        return reply({name: value for name, value in dict(row).items() if value is not None})


def _reference(request: web.Request) -> str:
    reference = request.match_info["reference"].lower()
    if not re.fullmatch(_HEX_32, reference):
        raise Refusal("a reference is 64 hexadecimal digits")
    return reference


def _as_on_stellar(funding: Funding) -> str:
    """An order may have given its hash in hexadecimal."""
    if funding.memo_type == "hash" and re.fullmatch(_HEX_32, funding.memo):
        return b64encode(bytes.fromhex(funding.memo)).decode()
    return funding.memo


def _funding(reference: str, body: Json) -> Funding:
    destination, memo_type, memo, asset, amount = (
        required_text(body, name) for name in ("destination", "memo_type", "memo", "asset", "amount")
    )
    if not StrKey.is_valid_ed25519_public_key(destination):
        raise Refusal("'destination' must be an address that starts with G")
    if memo_type not in ("hash", "id", "text"):
        raise Refusal("'memo_type' must be hash, id or text")
    if not re.fullmatch("[A-Za-z0-9]{1,12}:G[A-Z2-7]{55}", asset):
        raise Refusal("'asset' must be CODE:ISSUER")
    try:
        return Funding(
            reference, None, destination, memo_type, memo, asset, parse_amount(amount), time.time()
        )
    except ValueError as error:
        raise Refusal(str(error)) from None
