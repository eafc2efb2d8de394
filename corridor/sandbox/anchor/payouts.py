"""SEP-31: a client opens an order and follows it."""

from aiohttp import web

from corridor.sandbox.anchor.callbacks import loopback_url
from corridor.sandbox.anchor.controls import Controls
from corridor.sandbox.anchor.customers import RECEIVER, SENDER, Customer
from corridor.sandbox.anchor.login import Login
from corridor.sandbox.anchor.orders import Orders
from corridor.sandbox.anchor.records import Records
from corridor.sandbox.anchor.terms import FUNDING_METHOD, LIMITS, requested_amount, within_limits
from corridor.sandbox.serving import Json, Refusal, expect, optional_text, read_body, reply, required_text

_ACCOUNT_FIELDS: Json = {"account_number": {"description": "the recipient's bank account number"}}
_NIGERIAN_FIELDS: Json = {
    "bank_name": {"description": "the recipient's bank"},
    "type": {"description": "the payment system", "choices": ["NIBSS"]},
}


class Payouts:
    def __init__(self, controls: Controls, orders: Orders, records: Records, login: Login) -> None:
        self._controls = controls
        self._orders = orders
        self._records = records
        self._login = login
        self._terms = orders.terms
        self._code, self._issuer = orders.asset.split(":")

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/sep31/info", self._info),
            web.post("/sep31/transactions", self._open),
            web.get("/sep31/transactions/{id}", self._show),
            web.put("/sep31/transactions/{id}/callback", self._set_callback),
        ]

    async def _info(self, request: web.Request) -> web.Response:
        sender = {SENDER: {"description": "the person who pays"}} if self._controls.needs_sender else {}
        receiver = {RECEIVER: {"description": f"a person with a bank account in {self._terms.currency}"}}
        offer = {
            "enabled": True,
            "fields": {"transaction": self._transaction_fields()},
            "sep12": {"sender": {"types": sender}, "receiver": {"types": receiver}},
            **LIMITS,
            "quotes_supported": self._controls.quoting,
        }
        if self._controls.quirks.has_funding_methods:
            offer |= {"quotes_required": False, "funding_methods": [FUNDING_METHOD]}
        return reply({"receive": {self._code: offer}})

    async def _open(self, request: web.Request) -> web.Response:
        client = self._login.client(request)
        body = await read_body(request)
        quote_id = optional_text(body, "quote_id")
        self._check_offer(body, quoted=quote_id is not None)
        amount = within_limits(requested_amount(body.get("amount")))
        account = self._account(body)
        sender_id = optional_text(body, "sender_id")
        if sender_id or self._controls.needs_sender:
            self._accepted(client, sender_id, SENDER)
        recipient = self._accepted(client, optional_text(body, "receiver_id"), RECEIVER)
        order = self._orders.open(client, recipient, amount, quote_id, sender_id=sender_id, account=account)
        return reply(self._records.receipt(order), self._controls.quirks.created_status)

    async def _show(self, request: web.Request) -> web.Response:
        order = self._orders.show(self._login.client(request), request.match_info["id"])
        return reply({"transaction": self._records.record(order)})

    async def _set_callback(self, request: web.Request) -> web.Response:
        if not self._controls.calls_back:
            if self._controls.quirks.html_not_found:
                return web.Response(status=404, text="<h1>Not Found</h1>", content_type="text/html")
            raise Refusal("this anchor takes no callback URLs", 404)
        client = self._login.client(request)
        url = loopback_url(required_text(await read_body(request), "url"))
        self._orders.set_callback(self._orders.find(client, request.match_info["id"]), url)
        return web.Response(status=204)

    def _check_offer(self, body: Json, *, quoted: bool) -> None:
        quirks = self._controls.quirks
        expect(body, "asset_code", self._code)
        expect(body, "asset_issuer", self._issuer)
        if quirks.has_funding_methods:
            expect(body, "funding_method", FUNDING_METHOD)
        needs_asset = quoted and quirks.needs_asset_beside_quote
        expect(body, "destination_asset", self._terms.destination_asset, optional=not needs_asset)

    def _transaction_fields(self) -> Json:
        if not self._controls.quirks.bank_details_in_order:
            return {}
        return _ACCOUNT_FIELDS | (_NIGERIAN_FIELDS if self._terms.currency == "NGN" else {})

    def _account(self, body: Json) -> str | None:
        """Check the deprecated `fields`, and return the account that they name, if the dialect has one."""
        if not self._controls.quirks.needs_fields:
            return None
        fields = body.get("fields")
        given = fields.get("transaction") if isinstance(fields, dict) else None
        if not isinstance(given, dict):
            raise Refusal("'fields' must be an object that holds the object 'transaction'")
        wanted = self._transaction_fields()
        missing = {
            name: field
            for name, field in wanted.items()
            if not (value := optional_text(given, name)) or value not in field.get("choices", [value])
        }
        if missing:
            raise Refusal("transaction_info_needed", fields={"transaction": missing})
        return required_text(given, "account_number") if wanted else None

    def _accepted(self, client: str, customer_id: str | None, kind: str) -> Customer:
        customers = self._orders.customers
        customer = customers.with_id(client, customer_id) if customer_id else None
        if customer is None or customers.review(customer, kind) != "ACCEPTED":
            raise Refusal("customer_info_needed", type=kind)
        return customer
