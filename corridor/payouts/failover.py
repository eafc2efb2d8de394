"""Getting one of a payout's anchors funded. Another is tried only while no funding can still happen.

That holds whenever an anchor's error comes out of `rail.fund`: the bridge raises it only once the movement
has no slot, and the far side funds a payout once across all orders.
"""

import time
from contextlib import suppress
from typing import Any

from sqlalchemy import text

from anchors import AnchorError, Instructions, NeedsInfo, NotReady, Refused, Unavailable
from bridge import MovementFailed, OverCap
from corridor.anchor_line import Busy
from corridor.payouts.funding import FundedBefore, has_room, rail_for
from corridor.payouts.holding import cleared_to_send
from corridor.payouts.ordering import (
    Lapsed,
    arriving,
    can_fund_by,
    check_ready,
    instructions_in,
    open_order,
    read_order,
    record_order,
    said,
)
from corridor.payouts.terms import PayoutStep, Terms
from corridor.payouts.waiting import pause_after, poll_later, wait_for_info
from corridor.saga import ManualReviewError, StepFailed, Wait
from corridor.saga.failures import printable
from ledger.batching import Write

FORGOTTEN = "the anchor was funded before the database was restored, and no order is on record for that"

_FRESH_SECONDS = 2  # An order that was read this recently is not read again before signing.
_RECHECK_SECONDS = 10  # Others wait in line for a channel meanwhile.
_ABANDONED_KEPT = 10
_LONGEST_CAP_POLL_SECONDS = 60

_NOTE_ACCOUNT = """
    insert into anchor_accounts
    select distinct on (account) * from jsonb_populate_recordset(null::anchor_accounts, %s)
    order by account on conflict do nothing
"""
_OWNER = "select anchor from anchor_accounts where account = :account"


async def get_funded(step: PayoutStep) -> None:
    terms = Terms.of(step)
    try:
        await _try_each(step, terms)
    except Busy as error:
        raise Wait(str(error), seconds=error.seconds, queued=True) from error
    except NeedsInfo as needed:
        await wait_for_info(step, needed, overdue=StepFailed)
    except OverCap as error:
        if "capped_at" not in step.state:
            await step.checkpoint(capped_at=step.now)
        seconds = min(pause_after(1, step.now - step.state["capped_at"]), _LONGEST_CAP_POLL_SECONDS)
        waiting_for = "the anchor to deliver some of what it has: it is at its cap"
        raise Wait(waiting_for, seconds=seconds, queued=True) from error
    except (NotReady, Unavailable) as error:
        if step.state.get("troubled_at") is None:
            await step.checkpoint(troubled_at=step.now, missing=None)
        since = step.state["troubled_at"]
        poll_later(
            step, f"the anchor ({error})", since=since, seconds=terms.deadline_seconds, overdue=StepFailed
        )


async def remember(step: PayoutStep, found: FundedBefore) -> None:
    """Take the funding's own instructions for ours, with the order that they belong to if we know it."""
    instructions = vars(found.to)
    known = [each for each in step.state.get("abandoned", ()) if each["instructions"] == instructions]
    funded: dict[str, Any] = (
        known[0] if known else {"anchor": Terms.of(step).anchor, "order": None, "quote": None}
    )
    if not known and len(step.input["anchors"]) > 1:
        async with step.services.database.connect() as connection:
            owner = await connection.scalar(text(_OWNER), {"account": found.to.account})
        funded["anchor"] = owner if owner in step.input["anchors"] else funded["anchor"]
    if not known and step.state.get("order"):
        with suppress(AnchorError):
            if (await read_order(step, waits_its_turn=False)).instructions == found.to:
                funded = {name: step.state[name] for name in funded}
    record_order(step, funded["anchor"], funded["order"])
    await step.checkpoint(**funded | {"instructions": instructions, "remembered": True})


async def _try_each(step: PayoutStep, terms: Terms) -> None:
    """Raises what is to be waited for, or `StepFailed` once every anchor has refused."""
    troubles: dict[str, Exception] = {}
    while True:
        refusals = step.state.get("refusals", {})
        left = [each for each in terms.anchors if each not in refusals and each not in troubles]
        if not left:
            raise next(iter(troubles.values()), StepFailed("; ".join(refusals.values())))
        name = step.state["anchor"] if step.state.get("order") else left[0]
        try:
            return await _fund_at(step, name)
        except FundedBefore as found:
            if step.state.get("remembered"):
                raise ManualReviewError(FORGOTTEN) from None
            await remember(step, found)
        except Lapsed:
            await _abandon(step, renewed=True)
        except (Refused, MovementFailed) as error:
            cause = printable((await step.services.details.of(step.saga_id)).redact(str(error)))
            await _abandon(step, refusals=refusals | {name: cause}, troubled_at=None, missing=None)
        except Busy:
            raise
        except (Unavailable, OverCap) as error:
            troubles[name] = error
            if step.state.get("order") and any([await has_room(step, each) for each in left if each != name]):
                await _abandon(step)


async def _fund_at(step: PayoutStep, name: str) -> None:
    instructions, fresh_until = instructions_in(step.state), 0.0
    if instructions is None:
        with step.services.rails.gate(name).line.opening():
            instructions, fresh_until = await _get_instructions(step, name)

    async def recheck() -> None:
        nonlocal fresh_until
        if step.state.get("remembered"):
            raise ManualReviewError(FORGOTTEN)  # What was found is to be adopted, never sent.
        await cleared_to_send(step)
        if time.monotonic() > fresh_until:
            order = await read_order(step, seconds=_RECHECK_SECONDS, waits_its_turn=False)
            if (await check_ready(step, Terms.of(step), order))[0] != instructions:
                raise Refused("the anchor changed where its order is to be paid")
            fresh_until = time.monotonic() + _FRESH_SECONDS
            if step.state.get("troubled_at") is not None:
                await step.checkpoint(troubled_at=None)
        if not can_fund_by(step, step.state["fund_by"]):
            raise Lapsed

    await rail_for(step).fund(instructions, recheck)


async def _get_instructions(step: PayoutStep, name: str) -> tuple[Instructions, float]:
    """Open an order if there is none, and record where it is to be paid. Also says how long that is fresh."""
    await rail_for(step).recall()
    await cleared_to_send(step)
    if is_new := not step.state.get("order"):
        await _require_room(step, name)
        await open_order(step, Terms.of(step), name)
    order = await read_order(step)
    try:
        instructions, fund_by = await check_ready(step, Terms.of(step), order)
    except Lapsed:
        if is_new:  # Another would fare no better.
            raise Refused(f"the order ended before it was funded: {said(order)}, and out of time") from None
        raise
    fresh_until = time.monotonic() + _FRESH_SECONDS
    expected = (step.state["quote"] or {}).get("amount_out") or arriving(step, order)
    if len(step.input["anchors"]) > 1:
        step.write(Write(_NOTE_ACCOUNT, {"account": instructions.account, "anchor": name}))
    await step.checkpoint(
        instructions=vars(instructions), fund_by=fund_by, expected=expected, troubled_at=None, missing=None
    )
    return instructions, fresh_until


async def _require_room(step: PayoutStep, name: str) -> None:
    """A plain look, so that a payout which must wait opens no order, and takes no place in the line."""
    if not await has_room(step, name):
        raise OverCap


async def _abandon(step: PayoutStep, **state: object) -> None:
    if step.state.get("claimed_delivered"):  # The recipient may have been paid, so no other order may be.
        raise StepFailed("the anchor has said that it delivered")
    if step.state.get("instructions"):  # A request to the far side may yet arrive, and fund this one.
        order = {name: step.state[name] for name in ("anchor", "order", "quote", "instructions")}
        state["abandoned"] = [order, *step.state.get("abandoned", ())][:_ABANDONED_KEPT]
    if step.state.get("order"):
        record_order(step, step.state["anchor"], None)
    await step.checkpoint(order=None, quote=None, instructions=None, expected=None, **state)
