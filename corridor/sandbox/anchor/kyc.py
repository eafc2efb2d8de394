"""SEP-12: a client registers a customer and reads their status."""

from collections.abc import Mapping
from typing import Any

from aiohttp import web

from corridor.sandbox.anchor.controls import Controls
from corridor.sandbox.anchor.customers import RECEIVER, SENDER, WITHDRAWER, Customer
from corridor.sandbox.anchor.login import Login, parse_memo
from corridor.sandbox.anchor.orders import Orders
from corridor.sandbox.serving import Json, Refusal, optional_text, read_body, reply

# The first is the default.
_KINDS = {"sep31": (RECEIVER, SENDER), "sep6": (WITHDRAWER,)}
_MESSAGES = {"PROCESSING": "the details are being checked", "REJECTED": "this customer cannot be served"}


class Kyc:
    def __init__(self, controls: Controls, orders: Orders, login: Login) -> None:
        self._controls = controls
        self._orders = orders
        self._customers = orders.customers
        self._login = login

    def routes(self) -> list[web.RouteDef]:
        path = "/kyc/customer"
        return [web.get(path, self._get), web.put(path, self._register), web.post(path, self._register)]

    async def _get(self, request: web.Request) -> web.Response:
        client = self._login.client(request)
        kind = self._kind(request.query)
        customer = self._named(client, request.query, kind)
        status = self._customers.review(customer, kind)
        body: Json = {"id": customer.id, "status": status} if customer else {"status": status}
        if status == "NEEDS_INFO":
            body["fields"] = {name: _describe(name) for name in self._customers.missing(customer, kind)}
            for name in self._customers.optional_fields(kind):
                body["fields"][name] = _describe(name) | {"optional": True}
        elif status in _MESSAGES:
            body["message"] = _MESSAGES[status]
        return reply(body)

    async def _register(self, request: web.Request) -> web.Response:
        method = self._controls.quirks.kyc_method
        if request.method != method:
            raise Refusal(f"a customer is registered with {method}", 405)
        client = self._login.client(request)
        body = await read_body(request)
        customer = self._named(client, body, self._kind(body))
        given = {
            name: value for name in self._customers.known_fields() if (value := optional_text(body, name))
        }
        if customer is None:
            customer = self._customers.create(client, self._memo(client, body), given)
        else:
            customer = self._customers.edit(customer, given)
            self._orders.resume(customer)
        return reply({"id": customer.id}, 202 if method == "PUT" else 201)

    def _kind(self, parameters: Mapping[str, Any]) -> str:
        kinds = _KINDS[self._controls.terms.protocol]
        kind = optional_text(parameters, "type")
        if kind is None and optional_text(parameters, "transaction_id"):
            raise Refusal("'type' is required with 'transaction_id'")
        if kind not in (None, *kinds):
            raise Refusal(f"'type' must be {' or '.join(kinds)}")
        return kind or kinds[0]

    def _named(self, client: str, parameters: Mapping[str, Any], kind: str) -> Customer | None:
        customer_id = optional_text(parameters, "id")
        if customer_id and optional_text(parameters, "memo"):
            raise Refusal("name a customer by 'id' or by 'memo', not both")
        if order_id := optional_text(parameters, "transaction_id"):
            order = self._orders.find(client, order_id)
            customer_id = customer_id or (order.sender_id if kind == SENDER else order.customer_id)
        elif customer_id is None:
            return self._customers.with_memo(client, self._memo(client, parameters))
        customer = self._customers.with_id(client, customer_id) if customer_id else None
        if customer is None:
            raise Refusal("customer not found", 404)
        return customer

    def _memo(self, client: str, parameters: Mapping[str, Any]) -> str:
        """Return the memo that tells a client's customers apart. Without one, the customer is the client."""
        text, memo_type = optional_text(parameters, "memo"), optional_text(parameters, "memo_type")
        if memo_type not in (None, "id"):
            raise Refusal("'memo_type' must be id")
        if text and not memo_type and self._controls.quirks.needs_memo_type:
            raise Refusal("'memo_type' is required with 'memo'")
        login_memo = client.partition(":")[2]
        memo = str(parse_memo(text)) if text else login_memo
        if login_memo and memo != login_memo:
            raise Refusal("'memo' must be the one in the token")
        return memo


def _describe(field: str) -> Json:
    return {"type": "date" if field == "birth_date" else "string", "description": field.replace("_", " ")}
