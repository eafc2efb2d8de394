"""SEP-31: a client opens an order and follows it."""

from aiohttp import web

from corridor.sandbox.anchor.customers import RECEIVER, SENDER, Customers
from corridor.sandbox.anchor.login import Login
from corridor.sandbox.anchor.orders import Order, Orders
from corridor.sandbox.anchor.terms import FUNDING_METHOD, MAX_AMOUNT, MIN_AMOUNT
from corridor.sandbox.formats import UNIT, format_amount, format_time, parse_amount
from corridor.sandbox.serving import Json, Refusal, optional_text, read_body, reply, required_text

_NO_FEE = format_amount(0)


class Payouts:
    def __init__(self, orders: Orders, customers: Customers, login: Login) -> None:
        self._orders = orders
        self._customers = customers
        self._login = login
        self._terms = orders.terms
        self._code, self._issuer = orders.asset.split(":")

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/sep31/info", self._info),
            web.post("/sep31/transactions", self._open),
            web.get("/sep31/transactions/{id}", self._show),
        ]

    async def _info(self, request: web.Request) -> web.Response:
        receiver = {RECEIVER: {"description": f"a person with a bank account in {self._terms.currency}"}}
        offer = {
            "enabled": True,
            "fields": {"transaction": {}},
            "sep12": {"sender": {"types": {}}, "receiver": {"types": receiver}},
            "min_amount": MIN_AMOUNT / UNIT,
            "max_amount": MAX_AMOUNT / UNIT,
            "quotes_supported": False,
            "quotes_required": False,
            "funding_methods": [FUNDING_METHOD],
        }
        return reply({"receive": {self._code: offer}})

    async def _open(self, request: web.Request) -> web.Response:
        client = self._login.client(request)
        body = await read_body(request)
        self._check_offer(body)
        amount = _amount(body)
        if sender_id := optional_text(body, "sender_id"):
            self._customers.accepted(client, sender_id, SENDER)
        recipient = self._customers.accepted(client, optional_text(body, "receiver_id"), RECEIVER)
        order = self._orders.open(client, recipient.name, amount)
        return reply({"id": order.id, **self._instructions(order)}, 201)

    async def _show(self, request: web.Request) -> web.Response:
        order = self._orders.show(self._login.client(request), request.match_info["id"])
        return reply({"transaction": self._record(order)})

    def _check_offer(self, body: Json) -> None:
        required = {"asset_code": self._code, "asset_issuer": self._issuer, "funding_method": FUNDING_METHOD}
        for name, offered in required.items():
            if required_text(body, name) != offered:
                raise Refusal(f"'{name}' must be {offered}")
        if optional_text(body, "destination_asset") not in (None, self._terms.destination_asset):
            raise Refusal(f"'destination_asset' must be {self._terms.destination_asset}")
        if optional_text(body, "quote_id"):
            raise Refusal("this anchor gives no quotes")

    def _instructions(self, order: Order) -> Json:
        return {
            "stellar_account_id": self._orders.account,
            "stellar_memo": order.memo,
            "stellar_memo_type": "hash",
        }

    def _record(self, order: Order) -> Json:
        asset = f"stellar:{self._orders.asset}"
        amount_in = order.received or order.amount
        record = {
            "id": order.id,
            "status": order.status,
            "status_eta": None,
            "amount_in": format_amount(amount_in),
            "amount_in_asset": asset,
            "amount_out": self._terms.amount_out(amount_in) if amount_in == order.amount else None,
            "amount_out_asset": self._terms.destination_asset,
            "amount_fee": _NO_FEE,
            "amount_fee_asset": asset,
            "fee_details": {"total": _NO_FEE, "asset": asset},
            "started_at": format_time(order.started_at),
            "completed_at": format_time(order.completed_at) if order.completed_at else None,
            # Only a funding on Stellar has a funder.
            "stellar_transaction_id": order.funding_id if order.funder else None,
            "external_transaction_id": f"bank-{order.id}" if order.completed_at else None,
            "refunded": order.refund_id is not None,
            **self._instructions(order),
            "required_info_updates": None,
            "required_info_message": None,
        }
        if order.message:
            record["status_message"] = order.message
        if order.refund_id:
            record["refunds"] = {
                "amount_refunded": format_amount(amount_in),
                "amount_fee": _NO_FEE,
                "payments": [{"id": order.refund_id, "amount": format_amount(amount_in), "fee": _NO_FEE}],
            }
        return record


def _amount(body: Json) -> int:
    try:
        # The specification says a number, and clients send a string.
        amount = parse_amount(str(body.get("amount")))
    except ValueError as error:
        raise Refusal(str(error)) from None
    if not MIN_AMOUNT <= amount <= MAX_AMOUNT:
        raise Refusal(f"'amount' must be from {MIN_AMOUNT // UNIT} to {MAX_AMOUNT // UNIT}")
    return amount
