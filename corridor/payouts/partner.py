"""The step `partner.payout`. Its checkpoints, in order: `order`, `instructions`, `funded_at`.

Before the funding, a failure is a refusal: the order is abandoned, and the hold is released.
After it, the money is the anchor's, and any failure is for a person.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NoReturn

import structlog

from anchors import NeedsInfo, NotReady, Order, Refused, Stage, Unavailable
from bridge.history import movements_for
from corridor.anchor_line import Busy
from corridor.payouts import refunds
from corridor.payouts.entries import Entries
from corridor.payouts.failover import FORGOTTEN, get_funded, remember
from corridor.payouts.funding import FundedBefore, rail_for
from corridor.payouts.ordering import arriving, instructions_in, is_below_quote, provide, read_order, said
from corridor.payouts.outcomes import Outcome, conclude, watch
from corridor.payouts.sealing import CannotOpen
from corridor.payouts.terms import PayoutStep, Terms
from corridor.payouts.waiting import poll_later, wait_for_info
from corridor.saga import ManualReviewError, StepFailed, Wait
from corridor.steering import steered_by_bridge

log = structlog.get_logger()

FIRST_LOOK = 0.01  # Of the time in which a delivered payout may still bounce.
_UNNOTICED_SECONDS = 30 * 60


async def pay_out(step: PayoutStep) -> dict[str, str | None]:
    async with _steered(step):
        if "funded_at" not in step.state:
            await get_funded(step)
            await step.checkpoint(funded_at=step.now)
            log.info("anchor funded", anchor=step.state["anchor"], order=step.state["order"])
        try:
            return await _follow(step, Terms.of(step))
        except ManualReviewError as error:
            if await refunds.already_crossed_back(step):
                raise StepFailed(f"{error}; its refund had already come back across the bridge") from error
            raise


async def stop(step: PayoutStep) -> bool:
    """The step's effect is the funding. An order that was never funded needs no cancelling."""
    async with _steered(step):
        if "funded_at" not in step.state:
            try:
                funded = await rail_for(step).stop(instructions_in(step.state))
            except FundedBefore as found:
                await remember(step, found)
                funded = await rail_for(step).stop(found.to)
            if not funded:
                if step.state.get("claimed_delivered") and not step.state.get("called_off"):
                    await step.checkpoint(never_funded=True)
                    raise ManualReviewError(
                        "the anchor says that it delivered, but we never funded its order"
                    )
                return False
            await step.checkpoint(funded_at=step.now)
        if "outcome" not in step.state and await refunds.already_crossed_back(step):
            await step.checkpoint(**refunds.book(step, await refunds.seen(step.services, step, None)))
    return "outcome" not in step.state


def deliver(step: PayoutStep, order: Order | None) -> dict[str, str | None]:
    step.book(*Entries(step).delivered())
    conclude(step, Outcome.DELIVERED)
    step.write(watch(step.saga_id, in_seconds=step.input["return_seconds"] * FIRST_LOOK))
    amount = arriving(step, order) if order and order.stage is Stage.DELIVERED else None
    return {"delivered_amount": amount, "status": order.status if order else None}


@asynccontextmanager
async def _steered(step: PayoutStep) -> AsyncIterator[None]:
    try:
        with steered_by_bridge():
            yield
    except CannotOpen as error:
        raise Wait(f"a person to see to this: {error}", seconds=30) from error
    except (StepFailed, ManualReviewError) as error:
        with suppress(CannotOpen):
            error.args = ((await step.services.details.of(step.saga_id)).redact(str(error)),)
        if isinstance(error, ManualReviewError):
            step.write(watch(step.saga_id, in_seconds=step.services.settings.deposit_poll_seconds))
            await step.checkpoint()
        raise


async def _follow(step: PayoutStep, terms: Terms) -> dict[str, str | None]:
    if step.state["order"] is None:
        raise ManualReviewError(FORGOTTEN)
    try:
        order = await read_order(step)
        if order.stage is Stage.NEEDS_INFO:
            await provide(step, terms)
    except Busy as error:
        raise Wait(str(error), seconds=error.seconds) from error
    except Refused as error:
        raise ManualReviewError(f"the anchor was funded, but {error}") from error
    except NeedsInfo as needed:
        await wait_for_info(step, needed, overdue=ManualReviewError)
    except (NotReady, Unavailable) as error:
        await _poll_later(step, f"the anchor ({error})", terms.deadline_seconds)
    # A person who says to keep waiting has seen the failure, and expects the anchor to take it back.
    if order.stage is Stage.FAILED and order.status != step.state.get("waiting_despite"):
        raise ManualReviewError(f"the anchor was funded, and then reported {said(order)}")
    if order.stage is Stage.AWAITING_FUNDS:
        await _wait_to_be_noticed(step, terms)
    if order.stage is not Stage.DELIVERED:
        await _poll_later(step, f"the anchor to deliver (it says {order.status})", terms.deadline_seconds)
    if order.refunded:
        raise ManualReviewError("the anchor reports both a delivery and a refund")
    if is_below_quote(step, order):
        raise ManualReviewError(
            f"the anchor delivered {order.amount_out:f}, not the quoted {step.state['quote']['amount_out']}"
        )
    return deliver(step, order)


async def _wait_to_be_noticed(step: PayoutStep, terms: Terms) -> NoReturn:
    """It is never sent again: an anchor takes the first payment for an order, and keeps any other."""
    try:
        await _poll_later(
            step, "the anchor to notice its funding", min(terms.deadline_seconds, _UNNOTICED_SECONDS)
        )
    except ManualReviewError:
        async with step.services.database.connect() as connection:
            landed = [
                each for each in await movements_for(connection, terms.reference) if each.kind == "funding"
            ]
        how = f"transaction {landed[0].transaction}" if landed else f"far-side funding {terms.reference}"
        memo = "{memo_type} memo {memo}".format(**step.state["instructions"])
        raise ManualReviewError(f"{how} paid the anchor with {memo}, but it still awaits funds") from None


async def _poll_later(step: PayoutStep, waiting_for: str, seconds: float) -> NoReturn:
    if step.state.get("missing"):  # The anchor's time begins anew once it has what it asked for.
        await step.checkpoint(missing=None, waiting_since=step.now)
    since = step.state.get("waiting_since") or step.state["funded_at"]
    poll_later(step, waiting_for, since=since, seconds=seconds, overdue=ManualReviewError)
