"""SEP-31: an anchor that is paid on Stellar and pays the recipient."""

import contextlib
from dataclasses import dataclass, replace
from typing import Any

from pydantic import Field, ValidationError

from anchors.fields import Gaps
from anchors.interface import AnchorError, NotReady, OrderRequest, Quote, QuoteRequest, Refused, Stage
from anchors.sep10 import Member
from anchors.sep12 import LEAST_FIELDS, Party, sender_memo
from anchors.standard import StandardAnchor, check_quote_was_taken
from anchors.terms import Terms, is_an_exchange
from anchors.transactions import SHARED_STAGES, Transaction, TransactionForm
from anchors.transport import Problem, Reply
from anchors.values import Form, Id, Model, Word, write_amount, write_code, write_currency
from ledger import Asset

_RECEIVER, _SENDER = "sep31-receiver", "sep31-sender"
_PERSON_NEEDED, _FIELDS_NEEDED = "customer_info_needed", "transaction_info_needed"
_MOST_TRIES = 4  # Each after a refusal that said what to add: the sender, the receiver, or fields.


class _Types(Model):
    types: dict[Word, Any] = Field({})

    def pick(self, usual: str) -> str | None:
        return usual if usual in self.types else next(iter(self.types), None)


class _People(Model):
    sender: _Types = _Types()
    receiver: _Types = _Types()


class _Terms(Terms):
    quotes_supported: bool = False
    quotes_required: bool = False
    sep12: _People = _People()
    sender_sep12_type: Word | None = None
    receiver_sep12_type: Word | None = None
    fields: TransactionForm = TransactionForm()

    @property
    def takes_quotes(self) -> bool:
        return self.quotes_supported or self.quotes_required


class _Info(Model):
    receive: dict[str, _Terms]


class _Opened(Model):
    id: Id


@dataclass(frozen=True)
class _Wants:
    """The SEP-12 types of the people that an order must name, and its fields."""

    receiver: str | None
    sender: str | None
    form: Form


class Sep31Anchor(StandardAnchor[_Info]):
    PROTOCOL = "sep31"
    SERVER = "DIRECT_PAYMENT_SERVER"
    STAGES = SHARED_STAGES | {"pending_sender": Stage.AWAITING_FUNDS}
    _info_model = _Info
    _takes_callbacks = True

    async def quote(self, request: QuoteRequest) -> Quote | None:
        if (await self._login.endpoints()).quotes is None:
            return None
        # Where orders take no quotes, the Anchor Platform ignores one in silence.
        firm = (await self._terms(request.asset)).takes_quotes
        return await self._quotes.quote(request, firm=firm, member=None)

    async def open_order(self, request: OrderRequest) -> str:
        terms = await self._terms(request.asset)
        terms.check_amount(request, self._name)
        wants, tried = self._wants(request, terms), list[dict[str, Any]]()
        for _ in range(_MOST_TRIES):
            order = await self._compose(request, terms, wants)
            if order in tried[:-1]:
                break
            tried.append(order)
            reply = await self._login.send("the order", "POST", await self._url("transactions"), json=order)
            if reply.status == 400:
                for party in self._parties(request, wants).values():
                    self._customers.doubt(party)
            if reply.problem.error not in (_PERSON_NEEDED, _FIELDS_NEEDED):
                check_quote_was_taken(reply, request)
                break
            wants = _wanting_more(wants, reply.problem, terms, again=tried.count(order) > 1)
        order_id = reply.read(_Opened).id
        if request.callback_url and self._takes_callbacks:
            await self._ask_for_callbacks(order_id, request.callback_url)
        return order_id

    async def _terms(self, asset: Asset) -> _Terms:
        terms = (await self._info.get()).receive.get(write_code(asset))
        if terms is None or not terms.enabled:
            raise Refused(f"{self._name} does not receive {asset.code}")
        return terms

    def _wants(self, request: OrderRequest, terms: _Terms) -> _Wants:
        form = terms.fields.transaction
        receiver = terms.sep12.receiver.pick(_RECEIVER) or terms.receiver_sep12_type
        if not self._vocabulary.names_the_account(request, form):
            receiver = receiver or _RECEIVER  # Or nothing would say where to pay.
        return _Wants(receiver, terms.sep12.sender.pick(_SENDER) or terms.sender_sep12_type, form)

    def _parties(self, request: OrderRequest, wants: _Wants) -> dict[str, Party]:
        parties = {}
        if wants.receiver:
            details = self._vocabulary.recipient(request)
            parties["receiver_id"] = Party(request.recipient.id, wants.receiver, details)
        if wants.sender:
            details = self._vocabulary.sender(request.sender)
            parties["sender_id"] = Party(sender_memo(request.sender), wants.sender, details)
        return parties

    async def _register(self, party: Party, request: OrderRequest) -> str | None:
        if party.details.whose == "sender" and request.sender is None:
            asked = await self._customers.outstanding(party)
            raise party.details.lacking(asked or LEAST_FIELDS)
        return await self._customers.register(party)

    async def _compose(self, request: OrderRequest, terms: _Terms, wants: _Wants) -> dict[str, Any]:
        order: dict[str, Any] = {
            "amount": write_amount(request.amount),
            "asset_code": write_code(request.asset),
            "asset_issuer": request.asset.issuer,
            "funding_method": self._rail(request, terms),
            "quote_id": request.quote_id,
            "stellar_account": self._login.identity.account,  # Only Cowrie reads it.
        }
        # Without SEP-38, Polaris refuses an order that names its currency.
        if request.quote_id or (terms.takes_quotes and is_an_exchange(request)):
            order["destination_asset"] = write_currency(request.currency)
        gaps = Gaps()
        for key, party in self._parties(request, wants).items():
            with gaps.noted():
                order[key] = await self._register(party, request)
                if order[key] is None:
                    raise Refused(f"{self._name} accepted the {party.details.whose}, but gave no id")
        with gaps.noted():
            details = self._about(request, wants.form, terms)
            # Deprecated, yet both common servers demand it.
            order["fields"] = {"transaction": {**details.usual, **details.fill(wants.form)}}
        gaps.raise_any()
        return {name: value for name, value in order.items() if value is not None}

    async def _ask_for_callbacks(self, order_id: str, url: str) -> None:
        with contextlib.suppress(AnchorError):  # The order is open, and polling does without them.
            where = await self._order_url(order_id) / "callback"
            reply = await self._login.send("the callback", "PUT", where, json={"url": url})
            self._takes_callbacks = not reply.unsupported

    async def _ask_for_order(self, order_id: str) -> Reply:
        return await self._login.send("the order's status", "GET", await self._order_url(order_id))

    def _update(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {"fields": fields}

    async def _update_people(self, found: Transaction, request: OrderRequest, owner: Member | None) -> None:
        wants = self._wants(request, await self._terms(request.asset))
        everybody = replace(wants, sender=wants.sender or _SENDER)
        gaps, asked = Gaps(), False
        for key, party in self._parties(request, everybody).items():
            party = replace(party, order_id=found.id)
            # The status does not say who is meant. A sender that /info left out is the last guess.
            if key == "sender_id" and asked and not wants.sender:
                break
            if await self._customers.outstanding(party) is not None:
                asked = True
                with gaps.noted():
                    await self._register(party, request)
        gaps.raise_any()
        if not asked:
            raise NotReady(f"{self._name} holds the order for more about a person, but asks for nothing")


def _wanting_more(wants: _Wants, problem: Problem, terms: _Terms, *, again: bool) -> _Wants:
    if problem.error == _FIELDS_NEEDED:
        try:
            form = TransactionForm.model_validate(problem.fields).transaction
        except ValidationError:
            return wants
        return replace(wants, form=wants.form | form)
    kind = problem.type
    if not kind:  # The receiver, unless a second look at them has not helped.
        if again or not wants.receiver:
            return replace(wants, sender=wants.sender or _SENDER)
        return wants
    if kind in (*terms.sep12.sender.types, terms.sender_sep12_type) or "sender" in kind:
        return replace(wants, sender=kind)
    return replace(wants, receiver=kind)
