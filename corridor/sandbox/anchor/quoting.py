"""SEP-38: a client asks for a price or a firm quote."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from aiohttp import web

from corridor.sandbox.anchor.controls import Controls
from corridor.sandbox.anchor.login import Login
from corridor.sandbox.anchor.orders import Orders
from corridor.sandbox.anchor.quotes import FEE, Price, Quote
from corridor.sandbox.anchor.terms import FUNDING_METHOD, requested_amount
from corridor.sandbox.formats import UNIT, format_amount, format_time
from corridor.sandbox.serving import Json, Refusal, expect, optional_text, optional_time, read_body, reply


class Quoting:
    def __init__(self, controls: Controls, orders: Orders, login: Login) -> None:
        self._controls = controls
        self._quotes = orders.quotes
        self._login = login
        self._sold = f"stellar:{orders.asset}"
        self._bought = controls.terms.destination_asset

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/sep38/info", self._info),
            web.get("/sep38/price", self._indicate),
            web.post("/sep38/quote", self._give),
            web.get("/sep38/quote/{id}", self._show),
        ]

    async def _info(self, request: web.Request) -> web.Response:
        self._require_quoting()
        methods = [{"name": FUNDING_METHOD, "description": "a bank transfer"}]
        bought = {"asset": self._bought, "sell_delivery_methods": [], "buy_delivery_methods": methods}
        return reply({"assets": [{"asset": self._sold}, bought]})

    async def _indicate(self, request: web.Request) -> web.Response:
        self._require_quoting()
        expect(request.query, "buy_delivery_method", FUNDING_METHOD, optional=True)
        return reply(self._figures(self._price(request.query)))

    async def _give(self, request: web.Request) -> web.Response:
        self._require_quoting()
        client = self._login.client(request)
        body = await read_body(request)
        expect(body, "buy_delivery_method", FUNDING_METHOD)
        quote = self._quotes.give(client, self._price(body), self._expire_after(body))
        return reply(self._record(quote), 201)

    async def _show(self, request: web.Request) -> web.Response:
        self._require_quoting()
        quote = self._quotes.find(self._login.client(request), request.match_info["id"])
        if quote is None:
            raise Refusal("quote not found", 404)
        return reply(self._record(quote))

    def _require_quoting(self) -> None:
        if not self._controls.quoting:
            raise Refusal("this anchor gives no quotes", 404)

    def _price(self, parameters: Mapping[str, Any]) -> Price:
        expect(parameters, "sell_asset", self._sold)
        expect(parameters, "buy_asset", self._bought)
        expect(parameters, "context", self._controls.terms.protocol)
        if not re.fullmatch("[A-Z]{2}(-[A-Z0-9]{1,3})?", optional_text(parameters, "country_code") or "XX"):
            raise Refusal("'country_code' must be an ISO 3166 alpha-2 code")
        sell, buy = optional_text(parameters, "sell_amount"), optional_text(parameters, "buy_amount")
        if (sell is None) == (buy is None):
            raise Refusal("give either 'sell_amount' or 'buy_amount'")
        if sell:
            return self._quotes.price_of_selling(requested_amount(sell))
        return self._quotes.price_of_buying(Decimal(requested_amount(buy)) / UNIT)

    def _expire_after(self, body: Json) -> float | None:
        text = optional_text(body, "expire_after")
        if text and self._controls.quirks.needs_fractional_seconds and not re.search(r"\.[0-9]{1,6}Z$", text):
            raise Refusal("'expire_after' must have fractional seconds and end in Z")
        return optional_time(body, "expire_after")

    def _record(self, quote: Quote) -> Json:
        return {
            "id": quote.id,
            "expires_at": format_time(quote.expires_at),
            "sell_asset": self._sold,
            "buy_asset": self._bought,
            **self._figures(Price(quote.sell, quote.buy)),
        }

    def _figures(self, price: Price) -> Json:
        bought = Decimal(price.buy) * UNIT
        amounts = {"sell_amount": format_amount(price.sell), "buy_amount": price.buy}
        if not self._controls.quirks.itemises_quotes:
            return {"price": f"{price.sell / bought:.7f}", **amounts}
        return {
            "total_price": f"{price.sell / bought:.10f}",
            "price": f"{(price.sell - FEE) / bought:.18f}",
            **amounts,
            "fee": {"total": format_amount(FEE), "asset": self._sold},
        }
