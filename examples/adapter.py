"""An adapter for the API in `partner.py`. Copy it to begin your own.

adapter = "examples.adapter:PartnerAdapter"
options = { url = "http://127.0.0.1:8600", key_variable = "PARTNER_KEY" }
"""

import os
from collections.abc import Mapping
from typing import Any

import aiohttp
from yarl import URL

from anchors import Anchor, Order, OrderRequest, Quote, QuoteRequest, Refused, Stage
from anchors.transactions import read_instructions
from anchors.transport import Reply, Transport, is_loopback
from anchors.values import Amount, Id, Model, Prose, Word
from ledger import Asset, format_amount

# A state that is not here is PENDING: a guess could free money that has been paid out.
_STAGES = {"unpaid": Stage.AWAITING_FUNDS, "paid_out": Stage.DELIVERED, "failed": Stage.FAILED}


class _Estimate(Model):
    payout_amount: Amount


class _Transfer(Model):
    id: Id
    state: Word
    reason: Prose | None = None
    asset: Word
    amount: Amount
    currency: Word
    payout_amount: Amount
    pay_to: str
    reference: str


class PartnerAdapter(Anchor):
    def __init__(self, *, name: str, options: Mapping[str, Any], session: aiohttp.ClientSession) -> None:
        self._url = URL(options["url"])
        if self._url.scheme != "https" and not is_loopback(self._url):
            raise ValueError(f"the url of {name} must be https")
        # The key stays out of corridor.toml.
        self._headers = {"Authorization": f"Bearer {os.environ[options['key_variable']]}"}
        # It bounds replies in size and time, and turns every failure into an AnchorError.
        self._transport = Transport(session, name)

    async def check(self, asset: Asset) -> None:
        (await self._send("the asset", "GET", "assets", asset)).content()

    async def quote(self, request: QuoteRequest) -> Quote | None:
        if request.amount is None:
            return None  # This partner prices only by the amount sent.
        asked = {
            "asset": request.asset,
            "amount": format_amount(request.amount),
            "currency": request.currency,
        }
        reply = await self._send("the price", "GET", "estimate", params=asked)
        return Quote(request.amount, reply.read(_Estimate).payout_amount)

    async def open_order(self, request: OrderRequest) -> str:
        transfer = {
            "asset": request.asset,
            "amount": format_amount(request.amount),
            "currency": request.currency,
            "name": request.recipient.name,
            "account": request.recipient.account,
        }
        return (await self._send("the order", "POST", "transfers", json=transfer)).read(_Transfer).id

    async def order(self, order_id: str) -> Order:
        reply = await self._send("the order's status", "GET", "transfers", order_id)
        transfer = reply.of_known_order().read(_Transfer)
        if transfer.id != order_id:
            raise Refused(f"{reply.what} was answered with another order")
        return Order(
            stage=_STAGES.get(transfer.state, Stage.PENDING),
            status=transfer.state,
            message=transfer.reason,
            instructions=read_instructions(transfer.pay_to, "text", transfer.reference),
            amount_in=transfer.amount,
            asset_in=Asset(transfer.asset),
            amount_out=transfer.payout_amount,
            currency_out=transfer.currency,
        )

    async def _send(self, purpose: str, method: str, *path: str, **request: Any) -> Reply:
        url = self._url.joinpath(*path)
        return await self._transport.send(purpose, method, url, headers=self._headers, **request)
