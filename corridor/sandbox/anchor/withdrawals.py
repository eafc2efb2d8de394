"""SEP-6: a customer, who is whoever logged in, withdraws to their bank account."""

import math
import re
from collections.abc import Mapping

from aiohttp import web

from corridor.sandbox.anchor.callbacks import loopback_url
from corridor.sandbox.anchor.controls import Controls
from corridor.sandbox.anchor.customers import WITHDRAWER, Customer
from corridor.sandbox.anchor.login import Login
from corridor.sandbox.anchor.orders import Orders
from corridor.sandbox.anchor.records import BANK_PREFIX, Records
from corridor.sandbox.anchor.terms import FUNDING_METHOD, LIMITS, requested_amount, within_limits
from corridor.sandbox.serving import Json, Refusal, expect, optional_text, optional_time, reply, required_text

_PAGE = 200


class Withdrawals:
    def __init__(self, controls: Controls, orders: Orders, records: Records, login: Login) -> None:
        self._controls = controls
        self._orders = orders
        self._records = records
        self._login = login
        self._code = orders.asset.partition(":")[0]

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/sep6/info", self._info),
            web.get("/sep6/withdraw", self._withdraw, allow_head=False),
            web.get("/sep6/withdraw-exchange", self._exchange, allow_head=False),
            web.get("/sep6/transaction", self._show),
            web.get("/sep6/transactions", self._list),
        ]

    async def _info(self, request: web.Request) -> web.Response:
        served, unserved = {"enabled": True, "authentication_required": True}, {"enabled": False}
        offer: Json = served | LIMITS
        if self._controls.quirks.has_funding_methods:
            offer["funding_methods"] = [FUNDING_METHOD]
        else:
            offer["types"] = {FUNDING_METHOD: {"fields": {"dest": {"description": "the IBAN"}}}}
        return reply(
            {
                "deposit": {self._code: unserved},
                "deposit-exchange": {self._code: unserved},
                "withdraw": {self._code: offer},
                "withdraw-exchange": {self._code: offer},
                "fee": unserved,
                "transaction": served,
                "transactions": served,
                "features": {"account_creation": False, "claimable_balances": False},
            }
        )

    async def _withdraw(self, request: web.Request) -> web.Response:
        client, query = self._client(request), request.query
        expect(query, "asset_code", self._code)
        amount = within_limits(requested_amount(query["amount"])) if query.get("amount") else 0
        return self._open(client, query, "withdrawal", amount, None)

    async def _exchange(self, request: web.Request) -> web.Response:
        client, query = self._client(request), request.query
        qualified = self._controls.quirks.qualifies_source_asset
        expect(query, "source_asset", f"stellar:{self._orders.asset}" if qualified else self._code)
        expect(query, "destination_asset", self._orders.terms.destination_asset)
        amount = within_limits(requested_amount(query.get("amount")))
        return self._open(client, query, "withdrawal-exchange", amount, optional_text(query, "quote_id"))

    async def _show(self, request: web.Request) -> web.Response:
        client = self._client(request)
        order = self._orders.show(client, self._order_id(client, request.query))
        return reply({"transaction": self._records.record(order)})

    async def _list(self, request: web.Request) -> web.Response:
        client, query = self._client(request), request.query
        expect(query, "asset_code", self._code)
        limit = query.get("limit") or str(_PAGE)
        if not re.fullmatch("[1-9][0-9]{0,8}", limit):
            raise Refusal("'limit' must be a positive whole number")
        last_seen = optional_text(query, "paging_id")
        orders = self._orders.book.withdrawals(
            client,
            kinds=",".join(query.getall("kind", ["withdrawal,withdrawal-exchange"])).split(","),
            since=optional_time(query, "no_older_than") or 0,
            before=self._orders.find(client, last_seen).started_at if last_seen else math.inf,
            limit=min(int(limit), _PAGE),
        )
        return reply({"transactions": [self._records.record(order) for order in orders]})

    def _client(self, request: web.Request) -> str:
        try:
            return self._login.client(request)
        except Refusal as refusal:
            raise Refusal("", refusal.status, type="authentication_required") from None

    def _open(
        self, client: str, query: Mapping[str, str], kind: str, amount: int, quote_id: str | None
    ) -> web.Response:
        current = self._controls.quirks.has_funding_methods
        deprecated = not current or ("type" in query and "funding_method" not in query)
        expect(query, "type" if deprecated else "funding_method", FUNDING_METHOD)
        account = optional_text(query, "dest") if current else required_text(query, "dest")
        url = optional_text(query, "on_change_callback")
        callback = loopback_url(url) if url and self._controls.calls_back else None
        customer = self._customer(client)
        expect(query, "customer_id", customer.id, optional=True)
        order = self._orders.open(
            client, customer, amount, quote_id, kind=kind, account=account, callback=callback
        )
        return reply(self._records.receipt(order))

    def _customer(self, client: str) -> Customer:
        customers, memo = self._orders.customers, client.partition(":")[2]
        customer = customers.with_memo(client, memo)
        if self._controls.quirks.defers_instructions:
            # The order is opened for anyone, and stays incomplete until they are accepted.
            return customer or customers.create(client, memo, {})
        status = customers.review(customer, WITHDRAWER)
        if customer is None or status == "NEEDS_INFO":
            missing = customers.missing(customer, WITHDRAWER)
            raise Refusal("", 403, type="non_interactive_customer_info_needed", fields=missing)
        if status != "ACCEPTED":
            progress = "denied" if status == "REJECTED" else "pending"
            raise Refusal("", 403, type="customer_info_status", status=progress)
        return customer

    def _order_id(self, client: str, query: Mapping[str, str]) -> str:
        if funding_id := optional_text(query, "stellar_transaction_id"):
            order = self._orders.book.withdrawal_funded_by(client, funding_id)
            return order.id if order else ""
        if bank_id := optional_text(query, "external_transaction_id"):
            return bank_id.removeprefix(BANK_PREFIX)
        return required_text(query, "id")
