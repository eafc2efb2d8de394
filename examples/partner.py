"""A made-up payout partner with a JSON API of its own. It is paid on Stellar, and keeps its state in memory.

PARTNER_KEY=... python -m examples.partner --horizon URL --account G... --asset USDC:G...
"""

import argparse
import asyncio
import os
import secrets
from collections.abc import Mapping
from decimal import ROUND_DOWN, Decimal
from typing import Any

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, Field, ValidationError

RATES = {"MXN": Decimal("17.10"), "NGN": Decimal("1540"), "EUR": Decimal("0.91")}  # Made up.


class _Price(BaseModel):
    asset: str
    amount: Decimal = Field(gt=0, max_digits=19, decimal_places=7)
    currency: str


class _NewTransfer(_Price):
    name: str
    account: str


class Partner:
    """The name `Test Refuse` is turned down, and `Test Fail` fails once it is funded."""

    def __init__(self, horizon_url: str, account: str, asset: str, key: str) -> None:
        self._payments_url = f"{horizon_url.rstrip('/')}/accounts/{account}/payments"
        self._account = account
        self._asset = asset
        self._authorization = f"Bearer {key}".encode()
        self._cursor = "0"
        self._reading = asyncio.Lock()
        self.transfers: dict[str, dict[str, str]] = {}

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._guard])
        app.router.add_get("/assets/{asset}", self._show_asset)
        app.router.add_get("/estimate", self._estimate)
        app.router.add_post("/transfers", self._create)
        app.router.add_get("/transfers/{id}", self._show)
        return app

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not secrets.compare_digest(given, self._authorization):
            return web.json_response({"error": "wrong key"}, status=401)
        try:
            return await handler(request)
        except ValidationError:
            return web.json_response({"error": "the request cannot be read"}, status=400)
        except ValueError as error:
            return web.json_response({"error": str(error)}, status=400)

    async def _show_asset(self, request: web.Request) -> web.Response:
        self._check_asset(request.match_info["asset"])
        return web.json_response({"currencies": list(RATES)})

    async def _estimate(self, request: web.Request) -> web.Response:
        return web.json_response({"payout_amount": self._convert(_Price.model_validate(dict(request.query)))})

    async def _create(self, request: web.Request) -> web.Response:
        new = _NewTransfer.model_validate_json(await request.read())
        if new.name == "Test Refuse":
            raise ValueError("this recipient cannot be paid")
        reference = secrets.token_hex(12)
        self.transfers[reference] = new.model_dump(mode="json") | {
            "id": reference,
            "state": "unpaid",
            "payout_amount": self._convert(new),
            "pay_to": self._account,
            "reference": reference,
        }
        return web.json_response(self.transfers[reference], status=201)

    async def _show(self, request: web.Request) -> web.Response:
        if (transfer := self.transfers.get(request.match_info["id"])) is None:
            return web.json_response({"error": "no such transfer"}, status=404)
        if transfer["state"] == "unpaid":
            await self._read_payments()
        return web.json_response(transfer)

    def _check_asset(self, asset: str) -> None:
        if asset != self._asset:
            raise ValueError(f"only {self._asset} is taken")

    def _convert(self, price: _Price) -> str:
        self._check_asset(price.asset)
        if price.currency not in RATES:
            raise ValueError(f"the currency must be one of {', '.join(RATES)}")
        return str((price.amount * RATES[price.currency]).quantize(Decimal("0.01"), ROUND_DOWN))

    async def _read_payments(self) -> None:
        async with self._reading, aiohttp.ClientSession(raise_for_status=True) as session:
            while True:
                asked = {"cursor": self._cursor, "limit": "200", "join": "transactions"}
                async with session.get(self._payments_url, params=asked) as reply:
                    payments = (await reply.json())["_embedded"]["records"]
                if not payments:
                    return
                for payment in payments:
                    self._receive(payment)
                self._cursor = payments[-1]["paging_token"]

    def _receive(self, payment: Mapping[str, Any]) -> None:
        transfer = self.transfers.get(payment["transaction"].get("memo", ""))
        asset = f"{payment.get('asset_code')}:{payment.get('asset_issuer')}"
        if not transfer or (transfer["state"], payment.get("to"), asset) != (
            "unpaid",
            self._account,
            self._asset,
        ):
            return
        if Decimal(payment["amount"]) != Decimal(transfer["amount"]):
            transfer.update(state="failed", reason="the payment was for another amount")
        elif transfer["name"] == "Test Fail":
            transfer.update(state="failed", reason="the bank rejected the payout")
        else:
            transfer.update(state="paid_out")


def main() -> None:
    parser = argparse.ArgumentParser(description="A made-up payout partner, on loopback.")
    parser.add_argument("--horizon", required=True, help="Horizon's URL")
    parser.add_argument("--account", required=True, help="the partner's account, which trusts the asset")
    parser.add_argument("--asset", required=True, help="CODE:ISSUER")
    parser.add_argument("--port", type=int, default=8600)
    given = parser.parse_args()
    if not (key := os.environ.get("PARTNER_KEY")):
        parser.error("set PARTNER_KEY to the key that clients must send")
    partner = Partner(given.horizon, given.account, given.asset, key)
    web.run_app(partner.application(), host="127.0.0.1", port=given.port)


if __name__ == "__main__":
    main()
