"""The step `partner.payout`. Its checkpoints, in order: `order`, `instructions`, `funded_at`.

Before the funding, a failure is a refusal: the order is abandoned, and the hold is released.
After it, the money is the anchor's, and any failure is for a person.
"""

import time
from contextlib import suppress
from typing import NoReturn

import structlog

from anchors import AnchorError, Order, Refused, Stage, Unavailable
from corridor.payouts import refunds
from corridor.payouts.entries import Entries
from corridor.payouts.funding import FundedBefore, rail_for
from corridor.payouts.ordering import anchor_of, instructions_in, open_order, ready, said
from corridor.payouts.outcomes import Outcome, conclude
from corridor.payouts.terms import PayoutStep, Terms
from corridor.saga import ManualReviewError, StepFailed, Wait
from corridor.steering import steered_by_bridge

log = structlog.get_logger()

_FRESH_SECONDS = 2  # An order that was read this recently is not read again before signing.
_LONGEST_POLL_SECONDS = 15 * 60
_FORGOTTEN = "the anchor was funded before the database was restored, and no order is on record for that"


async def pay_out(step: PayoutStep) -> dict[str, str | None]:
    terms = Terms.read(step.input)
    with steered_by_bridge():
        if "funded_at" not in step.state:
            await _get_funded(step, terms)
        try:
            return await _follow(step, terms)
        except ManualReviewError as error:
            if await refunds.already_crossed_back(step, terms):
                raise StepFailed(f"{error}; its refund had already come back across the bridge") from error
            raise


async def stop(step: PayoutStep) -> bool:
    """The step's effect is the funding. An order that was never funded needs no cancelling."""
    terms = Terms.read(step.input)
    with steered_by_bridge():
        if "funded_at" not in step.state:
            try:
                funded = await rail_for(step).stop(instructions_in(step.state))
            except FundedBefore as found:
                await _remember(step, terms, found)
                funded = await rail_for(step).stop(found.to)
            if not funded:
                if step.state.get("claimed_delivered") and not step.state.get("called_off"):
                    await step.checkpoint(never_funded=True)
                    raise ManualReviewError(
                        "the anchor says that it delivered, but we never funded its order"
                    )
                return False
            await step.checkpoint(funded_at=step.now)
        if "outcome" not in step.state and await refunds.already_crossed_back(step, terms):
            seen = await refunds.seen(step.services, terms, step.state, None)
            await step.checkpoint(**refunds.book(step, seen))
    return "outcome" not in step.state


def deliver(step: PayoutStep, order: Order | None) -> dict[str, str | None]:
    step.book(*Entries(step).delivered())
    conclude(step, Outcome.DELIVERED)
    amount = order.amount_out if order and order.stage is Stage.DELIVERED else None
    return {"delivered_amount": None if amount is None else f"{amount:f}"}


async def _get_funded(step: PayoutStep, terms: Terms) -> None:
    try:
        try:
            await _fund(step, terms)
        except FundedBefore as found:
            await _remember(step, terms, found)
            await _fund(step, terms)
    except Refused as error:
        raise StepFailed(str(error)) from error
    except Unavailable as error:
        if step.state.get("troubled_at") is None:
            await step.checkpoint(troubled_at=step.now)
        _poll_later(step, terms, step.state["troubled_at"], f"the anchor ({error})", overdue=StepFailed)
    await step.checkpoint(funded_at=step.now)
    log.info("anchor funded", order=step.state["order"])


async def _fund(step: PayoutStep, terms: Terms) -> None:
    rail, instructions, fresh_until = rail_for(step), instructions_in(step.state), 0.0
    if instructions is None:
        await rail.recall()
        await step.services.pauses.wait_if_paused(terms.route)
        if "order" not in step.state:
            await open_order(step, terms)
        instructions, fresh_until = await ready(step, terms), time.monotonic() + _FRESH_SECONDS
        await step.checkpoint(instructions=vars(instructions), troubled_at=None)

    async def recheck() -> None:
        nonlocal fresh_until
        if step.state.get("remembered"):
            raise ManualReviewError(_FORGOTTEN)  # What was found is to be adopted, never sent.
        await step.services.pauses.wait_if_paused(terms.route)
        if time.monotonic() > fresh_until:
            if await ready(step, terms) != instructions:
                raise Refused("the anchor changed where its order is to be paid")
            fresh_until = time.monotonic() + _FRESH_SECONDS
            if step.state.get("troubled_at") is not None:
                await step.checkpoint(troubled_at=None)

    await rail.fund(instructions, recheck)


async def _remember(step: PayoutStep, terms: Terms, found: FundedBefore) -> None:
    """Take the funding's own instructions for ours, and keep the order only if it is that funding's."""
    order_id = None
    if step.state.get("order"):
        with suppress(AnchorError):
            order = await anchor_of(step.services, terms).order(step.state["order"])
            order_id = step.state["order"] if order.instructions == found.to else None
    await step.checkpoint(order=order_id, instructions=vars(found.to), remembered=True)


async def _follow(step: PayoutStep, terms: Terms) -> dict[str, str | None]:
    since = step.state.get("waiting_since") or step.state["funded_at"]
    if step.state["order"] is None:
        raise ManualReviewError(_FORGOTTEN)
    try:
        order = await anchor_of(step.services, terms).order(step.state["order"])
    except Refused as error:
        raise ManualReviewError(f"the anchor was funded, but {error}") from error
    except Unavailable as error:
        _poll_later(step, terms, since, f"the anchor ({error})", overdue=ManualReviewError)
    # A person who says to keep waiting has seen the failure, and expects the anchor to take it back.
    if order.stage is Stage.FAILED and order.status != step.state.get("waiting_despite"):
        raise ManualReviewError(f"the anchor was funded, and then reported {said(order)}")
    if order.stage is not Stage.DELIVERED:
        waiting_for = f"the anchor to deliver (it says {order.status})"
        _poll_later(step, terms, since, waiting_for, overdue=ManualReviewError)
    if order.refunded:
        raise ManualReviewError("the anchor reports both a delivery and a refund")
    return deliver(step, order)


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
