"""SEP-6: a withdrawal to the recipient's account. Its customer is whoever is logged in."""

import contextlib
import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from pydantic import Field, TypeAdapter, ValidationError

from anchors.fields import Gaps
from anchors.interface import NotReady, OrderRequest, Quote, QuoteRequest, Refused, Stage
from anchors.sep10 import INFO_NEEDED, INFO_STATUS, Member
from anchors.sep12 import Party
from anchors.standard import StandardAnchor, check_quote_was_taken
from anchors.terms import Terms, is_an_exchange
from anchors.transactions import SHARED_STAGES, Transaction
from anchors.transport import Reply
from anchors.values import Form, Id, Model, Names, Word, write_amount, write_asset, write_code, write_currency
from ledger import Asset

_NAMES: TypeAdapter[list[str]] = TypeAdapter(Names)


class _Type(Model):
    fields: Form = Field({})


class _Terms(Terms):
    types: dict[Word, _Type] = Field({})

    def rails(self) -> Collection[str]:
        return self.funding_methods or self.types


class _Info(Model):
    withdraw: dict[str, _Terms] = Field({})
    exchange: dict[str, _Terms] = Field({}, validation_alias="withdraw-exchange")
    fee: dict[str, Any] = Field({})

    @property
    def may_be_polaris(self) -> bool:
        recent = any(terms.funding_methods for terms in (self.withdraw | self.exchange).values())
        return not recent and "authentication_required" in self.fee

    def terms(self, asset: Asset, *, exchange: bool) -> _Terms | None:
        terms = (self.exchange if exchange else self.withdraw).get(write_code(asset))
        return terms if terms and terms.enabled else None


class _Opened(Model):
    id: Id | None = None
    memo: str | None = None


class _Listed(Model):
    transactions: list[Transaction]


class Sep6Anchor(StandardAnchor[_Info]):
    """An order's id is `<recipient id>:<the anchor's id>`, after an `m` if the login is by muxed address."""

    PROTOCOL = "sep6"
    SERVER = "TRANSFER_SERVER"
    STAGES = SHARED_STAGES | {
        "pending_user_transfer_start": Stage.AWAITING_FUNDS,
        "too_small": Stage.FAILED,
        "too_large": Stage.FAILED,
    }
    NOBODY = Member(2**31 - 1)  # An account that logs in with memos may be refused without one.
    _info_model = _Info
    _names_assets_in_full = False

    def external_id(self, order_id: str) -> str:
        return order_id.partition(":")[2]

    async def quote(self, request: QuoteRequest) -> Quote | None:
        if (await self._login.endpoints()).quotes is None:
            return None
        # Only an exchange takes a quote, and only from the login that was given it.
        exchanges = (await self._info.get()).terms(request.asset, exchange=True) is not None
        if exchanges and request.recipient_id is not None:
            return await self._quotes.quote(
                request, firm=True, member=await self._member(request.recipient_id)
            )
        return await self._quotes.quote(request, firm=False, member=self.NOBODY)

    async def open_order(self, request: OrderRequest) -> str:
        info = await self._info.get()
        offered = info.terms(request.asset, exchange=True)
        plain = info.terms(request.asset, exchange=False)
        exchange = bool(request.quote_id or (offered and (is_an_exchange(request) or not plain)))
        terms = (offered if exchange else plain) or await self._terms(request.asset)
        terms.check_amount(request, self._name)

        member = await self._member(request.recipient.id)
        party, gaps = self._party(request, member), Gaps()
        registers = (await self._login.endpoints()).customers is not None
        with gaps.noted():
            if registers:
                await self._customers.register(party)
        with gaps.noted():
            order = self._compose(request, terms, registered=registers)
        gaps.raise_any()

        reply = await self._withdraw(request, member, order, exchange=exchange)
        if demanded := _demanded(reply):
            await self._customers.register(replace(party, demanded=demanded))
            reply = await self._withdraw(request, member, order, exchange=exchange)
        if reply.status in (400, 403):
            self._customers.doubt(party)
        if demanded := _demanded(reply):
            raise party.details.lacking(demanded)
        if reply.problem.type == INFO_STATUS:
            if reply.problem.status == "denied":
                raise Refused(f"{self._name} rejected the recipient")
            raise NotReady(f"{self._name} is still checking the recipient")
        check_quote_was_taken(reply, request)
        opened = reply.read(_Opened)
        external_id = opened.id or await self._find(request, member, opened.memo)
        return f"{'m' if member.muxed else ''}{member.id}:{external_id}"

    async def _terms(self, asset: Asset) -> _Terms:
        info = await self._info.get()
        if terms := info.terms(asset, exchange=True) or info.terms(asset, exchange=False):
            return terms
        raise Refused(f"{self._name} takes no withdrawals of {asset.code}")

    async def _member(self, recipient_id: int) -> Member:
        # On PostgreSQL, Polaris keeps a login's memo in 32 bits, and fails on a longer one.
        if recipient_id >= 2**31 and (await self._info.get()).may_be_polaris:
            with contextlib.suppress(Refused):
                await self._login.enter(muxed := Member(recipient_id, muxed=True))
                return muxed
        return Member(recipient_id)

    def _party(self, request: OrderRequest, member: Member | None) -> Party:
        return Party(request.recipient.id, self.PROTOCOL, self._vocabulary.recipient(request), member)

    def _compose(self, request: OrderRequest, terms: _Terms, *, registered: bool) -> dict[str, str]:
        rail = self._rail(request, terms)
        form = terms.types.get(rail, _Type()).fields
        details = self._about(request, form, terms)
        order = details.fill(form)
        # These put the account in a URL, so they are left out where SEP-12 has taken their place.
        if not (registered and terms.funding_methods):
            order |= details.answers(("dest", "dest_extra"))
        return order | {"amount": write_amount(request.amount), "funding_method": rail, "type": rail}

    async def _withdraw(
        self, request: OrderRequest, member: Member, order: dict[str, str], *, exchange: bool
    ) -> Reply:
        callback = {"on_change_callback": request.callback_url} if request.callback_url else {}

        async def send(path: str, more: dict[str, str]) -> Reply:
            url = await self._url(path)
            return await self._login.send(
                "the order", "GET", url, member=member, once=True, params=order | more
            )

        async def send_exchange(*, in_full: bool) -> Reply:
            more = {
                "source_asset": write_asset(request.asset) if in_full else write_code(request.asset),
                "destination_asset": write_currency(request.currency),
            }
            # A callback crashes Polaris if the order has a quote, and it makes one for every exchange.
            if request.quote_id:
                more["quote_id"] = request.quote_id
            elif not in_full:
                more |= callback
            return await send("withdraw-exchange", more)

        if not exchange:
            return await send("withdraw", {"asset_code": write_code(request.asset)} | callback)
        # The SEP says a bare code, and Polaris wants the issuer too. A refusal has opened nothing.
        in_full = self._names_assets_in_full
        reply = await send_exchange(in_full=in_full)
        if not in_full and reply.status == 400 and "source_asset" in reply.problem.error:
            reply = await send_exchange(in_full=True)
            self._names_assets_in_full = "source_asset" not in reply.problem.error
        return reply

    async def _find(self, request: OrderRequest, member: Member, memo: str | None) -> str:
        """The id of an order that was opened without one."""
        if memo:
            asked = {"asset_code": write_code(request.asset), "account": self._login.identity.account}
            url = await self._url("transactions")
            reply = await self._login.send("the orders", "GET", url, member=member, params=asked)
            if len(found := [each for each in reply.read(_Listed).transactions if each.memo == memo]) == 1:
                return found[0].id
        raise Refused(f"{self._name} gave the order no id, so it could not be followed")

    def _owner(self, order_id: str) -> Member:
        if found := re.match("(m?)([0-9]{1,20}):.", order_id):
            return Member(int(found[2]), muxed=bool(found[1]))
        raise Refused(f"that is not the id of a SEP-6 order at {self._name}")

    async def _ask_for_order(self, order_id: str) -> Reply:
        url, asked = await self._url("transaction"), {"id": self.external_id(order_id)}
        return await self._login.send(
            "the order's status", "GET", url, member=self._owner(order_id), params=asked
        )

    async def _update_people(self, found: Transaction, request: OrderRequest, owner: Member | None) -> None:
        demanded = list(found.required_customer_info_updates or ())
        await self._customers.register(
            replace(self._party(request, owner), order_id=found.id, demanded=demanded)
        )


def _demanded(reply: Reply) -> list[str]:
    try:
        return _NAMES.validate_python(reply.problem.fields) if reply.problem.type == INFO_NEEDED else []
    except ValidationError:
        return []
