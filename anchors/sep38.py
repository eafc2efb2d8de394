"""SEP-38: firm quotes and indicative prices. The anchor's amounts are taken as they are."""

from datetime import timedelta
from decimal import Decimal

from pydantic import Field
from yarl import URL

from anchors.cached import INFO_SECONDS, Cached
from anchors.interface import Quote, QuoteRequest, Refused, Unavailable
from anchors.methods import choose
from anchors.sep10 import Login, Member
from anchors.transport import Reply
from anchors.values import Amount, Id, Model, Moment, Word, write_amount, write_asset, write_currency
from ledger import UNIT, InvalidAmount, parse_amount


class _Delivery(Model):
    name: Word


class _Traded(Model):
    asset: str
    country_codes: list[str] = Field([])
    buy_delivery_methods: list[_Delivery] = Field([])


class _Info(Model):
    assets: list[_Traded] = Field([])


class _Price(Model):
    sell_amount: Amount = Field(gt=0)
    buy_amount: Amount = Field(gt=0)
    sell_asset: str | None = None
    buy_asset: str | None = None


class _Firm(_Price):
    id: Id
    expires_at: Moment
    sell_asset: str
    buy_asset: str


class Quotes:
    def __init__(self, login: Login, context: str, nobody: Member | None, funding_method: str | None) -> None:
        self._login = login
        self._context = context
        self._nobody = nobody
        self._funding_method = funding_method
        self._info = Cached(self._read_info, INFO_SECONDS)
        self.close = self._info.close

    async def quote(self, request: QuoteRequest, *, firm: bool, member: Member | None) -> Quote | None:
        server = (await self._login.endpoints()).quotes
        if server is None or (asked := self._question(request, await self._info.get())) is None:
            return None
        if firm:
            reply = await self._ask_firmly(server, asked, request.lasting_seconds, member)
            if not _not_offered(reply):
                quote = reply.read(_Firm)
                if quote.expires_at <= self._login.now():
                    raise Unavailable(f"{reply.what} had expired when it arrived")
                return Quote(*_amounts(quote, request, reply), quote.id, quote.expires_at)
        reply = await self._login.send("the price", "GET", server / "price", member=member, params=asked)
        return None if _not_offered(reply) else Quote(*_amounts(reply.read(_Price), request, reply))

    async def _ask_firmly(
        self, server: URL, asked: dict[str, str], seconds: float, member: Member | None
    ) -> Reply:
        until = self._login.now() + timedelta(seconds=seconds)
        lasting = {"expire_after": until.strftime("%Y-%m-%dT%H:%M:%S.%fZ")}  # Polaris needs the fraction.
        for body in (asked | lasting, asked):
            reply = await self._login.send("the quote", "POST", server / "quote", member=member, json=body)
            # An anchor that will not hold a price that long says 400, or if it is Polaris, 500.
            if reply.status not in (400, 500):
                break
        return reply

    def _question(self, request: QuoteRequest, info: _Info) -> dict[str, str] | None:
        sold, bought = write_asset(request.asset), write_currency(request.currency)
        traded = {each.asset: each for each in info.assets}
        if sold not in traded or bought not in traded:
            return None
        asked = {"sell_asset": sold, "buy_asset": bought, "context": self._context}
        if request.amount is not None and request.amount_out is None:
            asked["sell_amount"] = write_amount(request.amount)
        elif request.amount_out is not None and request.amount is None:
            asked["buy_amount"] = f"{request.amount_out.normalize():f}"
        else:
            raise ValueError("a quote is asked for by exactly one amount")
        if request.country and request.country in traded[bought].country_codes:
            asked["country_code"] = request.country
        if rails := [each.name for each in traded[bought].buy_delivery_methods]:
            rail = self._funding_method if self._funding_method in rails else choose(rails, request.method)
            if rail is None:
                return None
            asked["buy_delivery_method"] = rail
        return asked

    async def _read_info(self) -> _Info:
        if (server := (await self._login.endpoints()).quotes) is None:
            return _Info()
        reply = await self._login.send("reading what is quoted", "GET", server / "info", member=self._nobody)
        return _Info() if reply.unsupported else reply.read(_Info)


def _not_offered(reply: Reply) -> bool:
    return reply.unsupported or reply.problem.error == "unsupported asset pair"  # Polaris's words.


def _amounts(price: _Price, request: QuoteRequest, reply: Reply) -> tuple[int, Decimal]:
    sold, bought = write_asset(request.asset), write_currency(request.currency)
    if price.sell_asset not in (None, sold) or price.buy_asset not in (None, bought):
        raise Refused(f"{reply.what} is for other assets")
    try:
        amount = parse_amount(f"{price.sell_amount:f}")
    except InvalidAmount:
        raise Refused(f"{reply.what} is for an amount that Stellar cannot carry") from None
    # Rounding and fees may move the amount that was asked about, but not this far.
    asked, told = request.amount_out, price.buy_amount
    if asked is None:
        asked, told = Decimal(request.amount or 0) / UNIT, price.sell_amount
    if not asked / 2 <= told <= asked * 2:
        raise Refused(f"{reply.what} is for another amount")
    return amount, price.buy_amount
