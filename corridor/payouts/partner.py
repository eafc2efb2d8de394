"""The step `partner.payout`. Its checkpoints, in order: `order`, `instructions`, `funded_at`.

Before the funding, a failure is a refusal: the order is abandoned, and the hold is released.
After it, the money is the anchor's, and any failure is for a person.
"""

import time
from decimal import Decimal
from typing import NoReturn

import structlog
from sqlalchemy.exc import IntegrityError

from anchors import Anchor, Instructions, Order, OrderRequest, Refused, Stage, Unavailable
from corridor.payouts.entries import Entries
from corridor.payouts.funding import rail_for
from corridor.payouts.outcomes import Outcome, conclude
from corridor.payouts.steering import steered_by_bridge
from corridor.payouts.terms import PayoutStep, Terms
from corridor.saga import ManualReviewError, StepFailed, Wait
from ledger import UNIT
from ledger.batching import Write

log = structlog.get_logger()

_FRESH_SECONDS = 2  # An order that was read this recently is not read again before signing.
_LONGEST_POLL_SECONDS = 15 * 60

_RECORD_ORDER = """
    update payouts p set anchor_order = o.anchor_order
    from jsonb_to_recordset(%s) o (id uuid, anchor_order text) where p.id = o.id
"""


async def pay_out(step: PayoutStep) -> dict[str, str | None]:
    terms = Terms.read(step.input)
    if "funded_at" not in step.state:
        try:
            await _fund(step, terms)
        except Refused as error:
            raise StepFailed(str(error)) from error
        except Unavailable as error:
            if step.state.get("troubled_at") is None:
                await step.checkpoint(troubled_at=step.now)
            _poll_later(step, terms, step.state["troubled_at"], f"the anchor ({error})", overdue=StepFailed)
    try:
        order = await _anchor(step, terms).order(step.state["order"])
    except Refused as error:
        raise ManualReviewError(f"the anchor was funded, but {error}") from error
    except Unavailable as error:
        _poll_later(step, terms, step.state["funded_at"], f"the anchor ({error})", overdue=ManualReviewError)
    return _conclude(step, terms, order)


async def stop(step: PayoutStep) -> bool:
    """The step's effect is the funding. An order that was never funded needs no cancelling."""
    if "funded_at" not in step.state:
        with steered_by_bridge():
            funded = await rail_for(step).stop(_instructions(step))
        if funded:
            await step.checkpoint(funded_at=step.now)
        elif step.state.get("claimed_delivered"):
            raise ManualReviewError("the anchor says that it delivered, but we never funded its order")
    return "funded_at" in step.state


async def _fund(step: PayoutStep, terms: Terms) -> None:
    if "order" not in step.state:
        await _open_order(step, terms)

    instructions, fresh_until = _instructions(step), 0.0
    if instructions is None:
        instructions, fresh_until = await _ready(step, terms), time.monotonic() + _FRESH_SECONDS
        await step.checkpoint(instructions=vars(instructions), troubled_at=None)

    async def recheck() -> None:
        nonlocal fresh_until
        if time.monotonic() > fresh_until:
            if await _ready(step, terms) != instructions:
                raise Refused("the anchor changed where its order is to be paid")
            fresh_until = time.monotonic() + _FRESH_SECONDS
            if step.state.get("troubled_at") is not None:
                await step.checkpoint(troubled_at=None)

    with steered_by_bridge():
        await rail_for(step).fund(instructions, recheck)
    await step.checkpoint(funded_at=step.now)
    log.info("anchor funded", order=step.state["order"])


async def _open_order(step: PayoutStep, terms: Terms) -> None:
    recipient = await step.services.recipients.of(step.saga_id)
    order_id = await _anchor(step, terms).open_order(
        OrderRequest(terms.asset, terms.amount, terms.currency, recipient)
    )
    step.write(Write(_RECORD_ORDER, {"id": step.saga_id, "anchor_order": f"{terms.anchor}/{order_id}"}))
    try:
        await step.checkpoint(order=order_id)
    except IntegrityError:
        raise Refused("the anchor answered with the order of another payout") from None
    log.info("order opened", order=order_id)


async def _ready(step: PayoutStep, terms: Terms) -> Instructions:
    """Where to pay, if the order asks for funds now, and for exactly what the customer agreed."""
    order = await _anchor(step, terms).order(step.state["order"])
    if order.stage is Stage.DELIVERED:
        await step.checkpoint(claimed_delivered=True)
    if order.stage in (Stage.DELIVERED, Stage.FAILED):
        raise Refused(f"the order ended before it was funded: {_said(order)}")
    if order.instructions is None:
        raise Unavailable(f"the order is not ready for funds: {order.status}")
    if order.amount_in not in (None, Decimal(terms.amount) / UNIT):
        raise Refused(f"the order asks for {order.amount_in:f}, not the agreed amount")
    if order.asset_in not in (None, terms.asset) or order.currency_out not in (None, terms.currency):
        raise Refused(f"the order is not for the agreed {terms.asset} to {terms.currency}")
    return order.instructions


def _conclude(step: PayoutStep, terms: Terms, order: Order) -> dict[str, str | None]:
    if order.stage is Stage.FAILED:
        raise ManualReviewError(f"the anchor was funded, and then reported {_said(order)}")
    if order.stage is not Stage.DELIVERED:
        waiting_for = f"the anchor to deliver (it says {order.status})"
        _poll_later(step, terms, step.state["funded_at"], waiting_for, overdue=ManualReviewError)
    if order.refunded:
        raise ManualReviewError("the anchor reports both a delivery and a refund")
    step.book(*Entries(step).delivered())
    conclude(step, Outcome.DELIVERED)
    return {"delivered_amount": None if order.amount_out is None else f"{order.amount_out:f}"}


def _poll_later(
    step: PayoutStep, terms: Terms, since: float, waiting_for: str, *, overdue: type[Exception]
) -> NoReturn:
    """Look again after half as long as it has taken so far, until the route's deadline."""
    waited = step.now - since
    if waited >= terms.deadline_seconds:
        raise overdue(f"the route's deadline passed while waiting for {waiting_for}")
    raise Wait(
        waiting_for, seconds=min(max(waited / 2, 0.1), _LONGEST_POLL_SECONDS, terms.deadline_seconds - waited)
    )


def _anchor(step: PayoutStep, terms: Terms) -> Anchor:
    anchor = step.services.rails.anchors.get(terms.anchor)
    if anchor is None:
        raise Unavailable(f"{terms.anchor} is no longer in corridor.toml")
    return anchor


def _instructions(step: PayoutStep) -> Instructions | None:
    return Instructions(**step.state["instructions"]) if "instructions" in step.state else None


def _said(order: Order) -> str:
    return f"{order.status} ({order.message})" if order.message else order.status
