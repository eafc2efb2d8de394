"""All that a person needs in order to decide: our records, the network's, and what the anchor says now."""

from typing import Any

from anchors import Order
from bridge import BridgeError
from bridge.history import envelopes_for, payments_where
from bridge.movement import source_tag
from corridor.app import Corridor
from corridor.database.connection import snapshot
from corridor.errors import CorridorError
from corridor.identities import source_id
from corridor.operators.audit import audit_log
from corridor.payouts import refunds
from corridor.payouts.resolutions import ask_anchor
from corridor.payouts.saga import PAYOUT
from corridor.payouts.terms import PARTNER, Terms
from corridor.payouts.views import get_payout
from corridor.review.queue import summary
from corridor.saga import SagaView, StepStatus, UnknownSaga
from corridor.saga.failures import printable
from corridor.saga.states import FOR_A_PERSON
from corridor.text import typed_id
from corridor.trail import trail_of
from ledger import format_amount

Json = dict[str, Any]


async def find_saga(app: Corridor, typed: str) -> SagaView:
    try:
        return await app.engine.view(typed_id(typed, "the id of a payout or a treasury move"))
    except UnknownSaga:
        raise CorridorError(f"there is no payout or treasury move {typed.strip()}") from None


async def show_review(app: Corridor, saga_id: str) -> Json:
    """Also for one that no longer waits. A source that cannot be asked is named in `unread`."""
    saga, unread = await find_saga(app, saga_id), []
    reference = saga.input["reference"]
    try:
        await app.rails.bridge.follower.catch_up()
    except (BridgeError, CorridorError) as error:
        unread.append(str(error))
    async with snapshot(app.database) as connection:
        tags = [f"hash:{reference}", source_tag(source_id(reference))]
        shown = summary(saga) | await trail_of(connection, reference)
        shown |= {
            "steps": [{"name": each.name, "status": each.status, "error": each.error} for each in saga.steps],
            "envelopes": await envelopes_for(connection, reference),
            "on_the_network": [
                each.shown() for each in await payments_where(connection, "p.tag = any(:tags)", tags=tags)
            ],
            "decisions": await audit_log(connection, subject=saga.id),
            "resolutions": _resolutions(saga),
        }
    if saga.kind == PAYOUT.kind:
        shown = await get_payout(app, saga.id) | shown
        try:
            await _add_anchors_side(app, saga, shown, unread)
        except (BridgeError, CorridorError) as error:
            unread.append(str(error))
    return shown | {"unread": list(dict.fromkeys(unread))}


async def _add_anchors_side(app: Corridor, saga: SagaView, shown: Json, unread: list[str]) -> None:
    terms, state = Terms.read(saga.input), saga.state_of(PARTNER)
    shown |= {"funded_to": state["instructions"] if "funded_at" in state else None, "anchor_says": None}
    shown |= {"refunded": None, "refunds": []}
    word = await ask_anchor(app, terms, state)
    if word.order:
        shown["anchor_says"] = _anchors_word(word.order)
    else:
        unread.append(printable(f"the anchor was not heard: {word.why_not}"))
    back = await refunds.seen(app, terms, state, word.order)
    shown |= {"refunded": format_amount(back.amount), "refunds": [each.shown() for each in back.payments]}


def _anchors_word(order: Order) -> Json:
    return {
        "status": order.status,
        "message": order.message and printable(order.message),
        "amount_out": None if order.amount_out is None else f"{order.amount_out:f}",
        "refunded": order.refunded,
    }


def _resolutions(saga: SagaView) -> list[str]:
    """Those that suit where it stands. Each still needs its evidence."""
    state = saga.state_of(PARTNER)
    if saga.status not in FOR_A_PERSON:
        return []
    if any(step.status is StepStatus.FAILED for step in saga.steps):
        return ["retry"]
    if "funded_at" in state:
        return ["delivered", "refunded", "write_off", *(["wait"] if state["order"] else [])]
    return [*(["delivered"] if state.get("never_funded") else []), "wait", "unwind"]
