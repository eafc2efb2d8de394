"""A payout's order at one anchor: quoting it, opening it, and checking it before it is funded."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any, TypeVar

import structlog
from sqlalchemy.exc import IntegrityError

from anchors import (
    Anchor,
    Instructions,
    NotReady,
    Order,
    OrderRequest,
    QuoteRefused,
    QuoteRequest,
    Refused,
    Stage,
)
from corridor.payouts.details import Details
from corridor.payouts.quotes import stored_quote
from corridor.payouts.terms import PayoutStep, Terms
from corridor.saga import StepFailed
from ledger import UNIT, format_amount
from ledger.batching import Write

log = structlog.get_logger()

Answer = TypeVar("Answer")

_RECORD_ORDER = """
    update payouts p set anchor_order = o.anchor_order, external_order = o.external_order
    from jsonb_to_recordset(%s) o (id uuid, anchor_order text, external_order text) where p.id = o.id
"""


class Lapsed(Exception):
    """The order, or its quote, ran out unfunded. A new one may do."""


async def ask(
    step: PayoutStep, name: str, call: Callable[[Anchor], Awaitable[Answer]], **options: Any
) -> Answer:
    return await step.services.rails.gate(name).ask(call, about=step.saga_id, **options)


async def read_order(step: PayoutStep, **options: Any) -> Order:
    return await ask(step, step.state["anchor"], lambda anchor: anchor.order(step.state["order"]), **options)


async def open_order(step: PayoutStep, terms: Terms, name: str) -> None:
    settings = step.services.settings.anchors.get(name)
    if settings and not terms.leaves_hub and terms.amount > settings.max_outstanding:
        raise Refused(
            f"{name} may not have more than {format_amount(settings.max_outstanding)} of ours at a time"
        )
    # The quote that the customer was shown is good for one order, at the anchor that gave it.
    quote, order_id = terms.quote if name == terms.anchors[0] and "anchor" not in step.state else None, None
    details = await step.services.details.of(step.saga_id)
    if quote and can_fund_by(step, quote["expires_at"]):
        with suppress(QuoteRefused):
            order_id = await _open(step, terms, details, name, quote)
    if order_id is None:
        quote = await _fresh_quote(step, terms, details, name)
        order_id = await _open(step, terms, details, name, quote)
    record_order(step, name, order_id)
    try:
        await step.checkpoint(anchor=name, order=order_id, quote=quote)
    except IntegrityError:
        raise Refused(f"{name} answered with the order of another payout") from None
    log.info("order opened", anchor=name, order=order_id)


def record_order(step: PayoutStep, name: str, order_id: str | None) -> None:
    row: dict[str, str | None] = {"id": step.saga_id, "anchor_order": None, "external_order": None}
    if order_id is not None:
        external_id = step.services.rails.gate(name).anchor.external_id(order_id)
        row |= {"anchor_order": f"{name}/{order_id}", "external_order": f"{name}/{external_id}"}
    step.write(Write(_RECORD_ORDER, row))


async def provide(step: PayoutStep, terms: Terms) -> None:
    """Give an order what it asks for. Raises `NeedsInfo` if we do not have that."""
    request = _request(
        step, terms, await step.services.details.of(step.saga_id), terms.anchor, step.state["quote"]
    )
    await ask(step, terms.anchor, lambda anchor: anchor.provide(step.state["order"], request))


async def check_ready(step: PayoutStep, terms: Terms, order: Order) -> tuple[Instructions, float | None]:
    """Where to pay and by when, if the order asks for funds now, and for exactly what the customer agreed."""
    quote = step.state["quote"] or {}
    if order.stage is Stage.DELIVERED:
        # No other anchor may be tried: the recipient may have been paid.
        await step.checkpoint(claimed_delivered=True)
        raise StepFailed(f"the order ended before it was funded: {said(order)}")
    ends = [each for each in (quote.get("expires_at"), order.fund_by and order.fund_by.timestamp()) if each]
    if order.status == "expired" or not can_fund_by(step, fund_by := min(ends, default=None)):
        raise Lapsed
    if order.stage is Stage.FAILED:
        raise Refused(f"the order ended before it was funded: {said(order)}")
    if order.stage is Stage.NEEDS_INFO:
        await provide(step, terms)
    if order.stage is not Stage.AWAITING_FUNDS or order.instructions is None:
        raise NotReady(f"the order is not ready for funds: {order.status}")
    if order.amount_in not in (None, Decimal(terms.amount) / UNIT):
        raise Refused(f"the order asks for {order.amount_in:f}, not the agreed amount")
    if order.asset_in not in (None, terms.asset) or order.currency_out not in (None, terms.currency):
        raise Refused(f"the order is not for the agreed {terms.asset} to {terms.currency}")
    if is_below_quote(step, order):
        raise Refused(f"the order would deliver {order.amount_out:f}, not the quoted {quote['amount_out']}")
    return order.instructions, fund_by


def can_fund_by(step: PayoutStep, moment: float | None) -> bool:
    """The network takes an envelope only while it has two ledgers or more to live."""
    return moment is None or step.now + step.services.settings.envelope_seconds / 4 < moment


def arriving(step: PayoutStep, order: Order) -> str | None:
    """In the recipient's currency. An amount that names none is in the asset that was sent."""
    if order.amount_out is not None and order.currency_out == step.input["currency"]:
        return f"{order.amount_out:f}"
    return None


def is_below_quote(step: PayoutStep, order: Order) -> bool:
    quote, amount = step.state["quote"], arriving(step, order)
    return bool(quote and quote["id"] and amount and Decimal(amount) < Decimal(quote["amount_out"]))


def instructions_in(state: dict[str, Any]) -> Instructions | None:
    return Instructions(**state["instructions"]) if state.get("instructions") else None


def said(order: Order) -> str:
    return f"{order.status} ({order.message})" if order.message else order.status


async def _fresh_quote(step: PayoutStep, terms: Terms, details: Details, name: str) -> dict[str, Any] | None:
    """A firm one where there is one to be had, and within the price that the customer accepted."""
    request = QuoteRequest(
        asset=terms.asset,
        currency=terms.currency,
        method=terms.method,
        country=terms.country,
        amount=terms.amount,
        recipient_id=details.recipient.id,
    )
    quote = await ask(step, name, lambda anchor: anchor.quote(request))
    if quote and (quote.amount != terms.amount or not can_fund_by(step, stored_quote(quote)["expires_at"])):
        quote = None  # We could not pay what it asks, or not in time.
    if terms.min_receive is not None:
        accepted = f"the {terms.min_receive} {terms.currency} that the customer accepted"
        if quote is None or quote.id is None:
            raise Refused(f"{name} gives no firm quote, so it may deliver less than {accepted}")
        if quote.amount_out < Decimal(terms.min_receive):
            raise Refused(f"{name} quotes {quote.amount_out:f}, less than {accepted}")
    return stored_quote(quote) if quote else None


async def _open(
    step: PayoutStep, terms: Terms, details: Details, name: str, quote: dict[str, Any] | None
) -> str:
    request = _request(step, terms, details, name, quote)
    return await ask(step, name, lambda anchor: anchor.open_order(request))


def _request(
    step: PayoutStep, terms: Terms, details: Details, name: str, quote: dict[str, Any] | None
) -> OrderRequest:
    callbacks = step.services.settings.callback_url
    return OrderRequest(
        terms.asset,
        terms.amount,
        terms.currency,
        details.recipient,
        method=terms.method,
        country=terms.country,
        sender=details.sender,
        quote_id=quote["id"] if quote else None,
        fields=details.transaction,
        callback_url=callbacks and f"{callbacks.rstrip('/')}/{name}",
    )
