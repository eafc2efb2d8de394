"""SEP-31: an anchor that is paid on Stellar and pays the recipient."""

import re
import sys
import time
from base64 import b64encode
from decimal import Decimal
from typing import Annotated, Any
from urllib.parse import quote

import aiohttp
from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from stellar_sdk import StrKey

from anchors import sep12
from anchors.interface import Anchor, Instructions, Order, OrderRequest, Refused, Stage
from anchors.sep10 import Identity, Login
from anchors.transport import Reply, Transport
from ledger import UNIT, XLM, Asset, format_amount
from ledger.batching import Batcher

_INFO_SECONDS = 300
_STAGES = {
    "pending_sender": Stage.AWAITING_FUNDS,
    "completed": Stage.DELIVERED,
    "refunded": Stage.FAILED,
    "expired": Stage.FAILED,
    "error": Stage.FAILED,
}


def _of_sane_size(amount: Decimal) -> Decimal:
    # Polaris writes zero as 0E-7, so exponents are let in; but 0E-999999999 would print as a gigabyte.
    if abs(amount.adjusted()) > 30 or len(amount.as_tuple().digits) > 60:
        raise ValueError("no amount is that long")
    return amount


_Amount = Annotated[Decimal, Field(ge=0), AfterValidator(_of_sane_size)]


class _Terms(BaseModel):
    enabled: bool = True
    min_amount: _Amount | None = None
    max_amount: _Amount | None = None
    funding_methods: list[str] = []
    sep12: dict[str, dict[str, dict[str, Any]]] = {}


class _Info(BaseModel):
    receive: dict[str, _Terms]


class _Opened(BaseModel):
    id: str = Field(pattern=r"^[!-~]{1,200}$")


class _Refund(BaseModel):
    id: str | None = None


class _Refunds(BaseModel):
    payments: list[_Refund] | None = None


class _Transaction(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str
    status: str = Field(pattern=r"^[ -~]{1,100}$")
    status_message: str | None = None
    amount_in: _Amount | None = None
    amount_in_asset: str | None = None
    amount_out: _Amount | None = None
    amount_out_asset: str | None = Field(default=None, pattern=r"^[ -~]{0,100}$")
    stellar_account_id: str | None = None
    stellar_memo_type: str | None = None
    stellar_memo: str | None = None
    refunded: bool | None = None
    refunds: _Refunds | None = None


class _Found(BaseModel):
    transaction: _Transaction


class Sep31Anchor(Anchor):
    def __init__(
        self,
        session: aiohttp.ClientSession,
        name: str,
        home_domain: str,
        identity: Identity,
        *,
        pinned_key: str | None = None,
    ) -> None:
        self._name = name
        self._login = Login(Transport(session, name), identity, home_domain, pinned_key)
        self._info: tuple[float, _Info] | None = None
        self._readings: Batcher[None, _Info] = Batcher(self._read_info_for_all, most=sys.maxsize)

    async def close(self) -> None:
        await self._readings.close()
        await self._login.close()

    async def open_order(self, request: OrderRequest) -> str:
        terms = await self._terms(request)
        receiver_type = next(iter(terms.sep12.get("receiver", {}).get("types", {})), "sep31-receiver")
        order: dict[str, Any] = {
            "amount": format_amount(request.amount),
            "asset_code": request.asset.code,
            "asset_issuer": request.asset.issuer,
            "destination_asset": f"iso4217:{request.currency}",
            "funding_method": next(iter(terms.funding_methods), "bank_account"),
            "receiver_id": await sep12.register(
                self._login, request.recipient, request.currency, receiver_type
            ),
            "fields": {"transaction": {}},  # Deprecated, yet both common servers demand it.
        }
        reply = await self._login.send("the order", "POST", lambda at: at.orders / "transactions", json=order)
        return reply.read(_Opened).id

    async def order(self, order_id: str) -> Order:
        segment = quote(order_id, safe="")
        reply = await self._login.send(
            "the order's status",
            "GET",
            lambda at: (at.orders / "transactions").joinpath(segment, encoded=True),
        )
        return read_order(reply, order_id)

    async def _read_info_for_all(self, callers: list[None]) -> list[_Info]:
        if self._info is None or self._info[0] < time.monotonic():
            reply = await self._login.send("reading the terms", "GET", lambda at: at.orders / "info")
            self._info = time.monotonic() + _INFO_SECONDS, reply.read(_Info)
        return [self._info[1]] * len(callers)

    async def check(self, asset: Asset) -> None:
        await self._terms_for(asset.code)

    async def _terms_for(self, code: str) -> _Terms:
        terms = (await self._readings.submit(None)).receive.get(code)
        if terms is None or not terms.enabled:
            raise Refused(f"{self._name} does not receive {code}")
        return terms

    async def _terms(self, request: OrderRequest) -> _Terms:
        code, amount = request.asset.code, Decimal(request.amount) / UNIT
        terms = await self._terms_for(code)
        if terms.min_amount and amount < terms.min_amount:
            raise Refused(f"{self._name} takes no less than {terms.min_amount:f} {code}")
        if terms.max_amount and amount > terms.max_amount:
            raise Refused(f"{self._name} takes no more than {terms.max_amount:f} {code}")
        return terms


def read_order(reply: Reply, order_id: str) -> Order:
    found = reply.read(_Found).transaction
    if found.id != order_id:
        raise Refused(f"{reply.what} was answered with another order")
    stage = _STAGES.get(found.status, Stage.PENDING)
    refunds = (found.refunds and found.refunds.payments) or []
    try:
        instructions = _instructions(found)
    except Refused:
        if stage is Stage.AWAITING_FUNDS:
            raise
        instructions = None
    asset_in = (found.amount_in_asset or "").removeprefix("stellar:")
    return Order(
        stage=stage,
        status=found.status,
        message=found.status_message,
        instructions=instructions,
        amount_in=found.amount_in,
        asset_in=XLM if asset_in == "native" else Asset(asset_in) or None,
        amount_out=found.amount_out,
        currency_out=(found.amount_out_asset or "").removeprefix("iso4217:") or None,
        refunded=bool(found.refunded or refunds),
        refund_transactions=tuple(each.id for each in refunds if each.id),
    )


def _instructions(found: _Transaction) -> Instructions | None:
    account, memo = found.stellar_account_id, found.stellar_memo
    if not account or not memo:
        return None  # Some anchors fill these in later.
    if not (StrKey.is_valid_ed25519_public_key(account) or StrKey.is_valid_med25519_public_key(account)):
        raise Refused("the order's Stellar account is not a valid address")
    match found.stellar_memo_type:
        case "text" if len(memo.encode()) <= 28 and "\0" not in memo:
            return Instructions(account, "text", memo)
        case "id" if re.fullmatch("[0-9]{1,20}", memo) and int(memo) < 2**64:
            return Instructions(account, "id", memo)
        case "hash" if re.fullmatch("[0-9a-fA-F]{64}", memo):  # Against the SEP, some anchors write hex.
            return Instructions(account, "hash", b64encode(bytes.fromhex(memo)).decode())
        case "hash" if re.fullmatch("[A-Za-z0-9+/]{43}=", memo):
            return Instructions(account, "hash", memo)
    raise Refused("the order's memo is not one that Stellar can carry")
