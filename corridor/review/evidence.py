"""All that a person needs in order to decide: our records, the network's, and what the anchor says now."""

import asyncio
from contextlib import suppress

from bridge import BridgeError
from bridge.history import envelopes_for
from corridor.app import Corridor
from corridor.database.connection import snapshot
from corridor.errors import CorridorError
from corridor.operators.audit import audit_log
from corridor.payouts import refunds, returns
from corridor.payouts.resolutions import ask_anchor
from corridor.payouts.saga import PAYOUT
from corridor.payouts.terms import PARTNER, partner_state
from corridor.payouts.views import get_payout
from corridor.payouts.watching import evidence_of
from corridor.plain import Json
from corridor.review.queue import cases_of, summary
from corridor.saga import SagaView, StepStatus
from corridor.saga.failures import printable
from corridor.saga.states import FOR_A_PERSON
from corridor.shards import QUICK_SECONDS
from corridor.text import typed_id
from corridor.trail import payments_under, trail_of
from ledger import format_amount, parse_amount


async def show_review(app: Corridor, saga_id: str) -> Json:
    """Also for one that no longer waits. A source that cannot be asked is named in `unread`."""
    app, unread = await app.shards.of_saga(typed_id(saga_id, "the id of a payout or a treasury move")), []
    try:
        await app.rails.bridge.follower.catch_up()
    except (BridgeError, CorridorError) as error:
        unread.append(str(error))
    async with snapshot(app.database) as connection:
        (saga,) = await cases_of(connection, [saga_id])
        reference, payout_id = saga.input["reference"], saga.input.get("payout", saga.id)
        shown = summary(saga) | await trail_of(connection, reference)
        shown |= {
            "steps": [{"name": each.name, "status": each.status, "error": each.error} for each in saga.steps],
            "envelopes": await envelopes_for(connection, reference),
            "on_the_network": [each.shown() for each in await payments_under(connection, reference)],
            "learned": await evidence_of(connection, payout_id),
            "decisions": await audit_log(connection, subject=saga.id),
            "resolutions": _resolutions(saga),
        }
    if saga.kind in (PAYOUT.kind, returns.RETURN.kind):
        shown = await get_payout(app, payout_id) | shown
        try:
            await _add_anchors_side(app, saga, payout_id, shown, unread)
        except (BridgeError, CorridorError) as error:
            unread.append(str(error))
    return shown | {"unread": list(dict.fromkeys(unread))}


async def unbooked_refund(app: Corridor, payout_id: str) -> int:
    """How much of a payout has come back that no decision has used yet. Its anchor is not asked."""
    app = await app.shards.of_saga(payout_id)
    async with snapshot(app.database) as connection:
        (case,) = await cases_of(connection, [payout_id])
        learned = await evidence_of(connection, payout_id)
    open_steps = [
        each.name for each in case.steps if each.status in (StepStatus.RUNNING, StepStatus.MANUAL_REVIEW)
    ]
    if not {PARTNER, returns.REVIEW} & set(open_steps):
        return 0
    # Workers also know the refunds that only the anchor names. What they saw for an earlier case is used up.
    facts = [
        each["fact"] for each in learned if each["source"] == "refunds" and each["at"] >= case.created_at
    ]
    amount = parse_amount(facts[-1].partition(" ")[0]) if facts else 0
    if case.status in FOR_A_PERSON:
        with suppress(BridgeError, CorridorError, TimeoutError):
            async with asyncio.timeout(QUICK_SECONDS):
                return max(amount, (await refunds.seen(app, case, None)).amount)
    return amount


async def _add_anchors_side(
    app: Corridor, saga: SagaView, payout_id: str, shown: Json, unread: list[str]
) -> None:
    state = partner_state(saga)
    shown |= {"funded_to": state["instructions"] if "funded_at" in state else None}
    shown |= {"anchor_says": None, "refunded": None, "refunds": []}
    word = await ask_anchor(app, saga)
    order, details = word.order, await app.details.of(payout_id)
    if order:
        shown["anchor_says"] = {
            "status": order.status,
            "message": order.message and printable(details.redact(order.message)),
            "amount_out": None if order.amount_out is None else f"{order.amount_out:f}",
            "currency_out": order.currency_out,
            "refunded": order.refunded,
        }
    else:
        unread.append(printable(details.redact(f"the anchor was not heard: {word.why_not}")))
    back = await refunds.seen(app, saga, order)
    shown |= {"refunded": format_amount(back.amount), "refunds": [each.shown() for each in back.payments]}


def _resolutions(saga: SagaView) -> list[str]:
    """Those that suit where it stands. Each still needs its evidence."""
    state, steps = partner_state(saga), {step.status: step.name for step in saga.steps}
    if saga.status not in FOR_A_PERSON:
        return []
    if StepStatus.FAILED in steps:
        return ["retry"]
    if saga.kind == returns.RETURN.kind:
        return (
            ["delivered", "refunded", "write_off"]
            if steps[StepStatus.MANUAL_REVIEW] == returns.REVIEW
            else ["wait"]
        )
    if "funded_at" in state:
        return ["delivered", "refunded", "write_off", *(["wait"] if state["order"] else [])]
    return [*(["delivered"] if state.get("never_funded") else []), "wait", "unwind"]
