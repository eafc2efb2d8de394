"""What a person's decision does to a payout that waits at its anchor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from anchors import AnchorError, Order, Stage
from bridge import BridgeError
from corridor.errors import CorridorError
from corridor.payouts import refunds
from corridor.payouts.ordering import anchor_of
from corridor.payouts.partner import deliver
from corridor.payouts.terms import PayoutStep, Terms
from corridor.saga import Ruling, Verdict
from corridor.treasury.strays import require_still_here
from ledger import format_amount

if TYPE_CHECKING:
    from corridor.app import Corridor


@dataclass(frozen=True)
class AnchorsWord:
    order: Order | None
    why_not: str | None = None


async def ask_anchor(app: "Corridor", terms: Terms, state: dict[str, Any]) -> AnchorsWord:
    if not state.get("order"):
        return AnchorsWord(None, "no order is on record")
    try:
        return AnchorsWord(await anchor_of(app, terms).order(state["order"]))
    except (AnchorError, BridgeError) as error:
        return AnchorsWord(None, str(error))


async def delivered(step: PayoutStep) -> Ruling:
    if not step.state.get("never_funded"):  # Or else the anchor paid on credit, and the books will owe it.
        _require_funded(step)
    terms, order, back = await _facts(step)
    if back.amount >= terms.amount:
        raise CorridorError("all of its money has come back: resolve it as refunded")
    return Ruling(Verdict.COMPLETE, result=deliver(step, order))


async def refunded(step: PayoutStep, chosen: Sequence[str]) -> Ruling:
    _require_funded(step)
    terms, order, back = await _facts(step, chosen)
    if not back.amount:
        rail = "the far side" if terms.leaves_hub else "Stellar"
        raise CorridorError(f"no unused refund of this payout has been seen on {rail}")
    if back.amount < terms.amount:
        _require_undelivered(order)
    for payment in back.payments:
        await require_still_here(step.services, payment)
    return Ruling(Verdict.FAIL, refunds.book(step, back))


async def written_off(step: PayoutStep) -> Ruling:
    _require_funded(step)
    _, order, back = await _facts(step)
    _require_undelivered(order)
    if back.amount:
        raise CorridorError(f"{format_amount(back.amount)} has come back: resolve it as refunded")
    return Ruling(Verdict.FAIL, refunds.book(step, back))


async def keep_waiting(step: PayoutStep) -> Ruling:
    if "funded_at" in step.state and step.state["order"] is None:
        raise CorridorError("no order is on record to wait for: ask the anchor about the funding's memo")
    order = (await ask_anchor(step.services, Terms.read(step.input), step.state)).order
    return Ruling(Verdict.RESUME, {"waiting_since": step.now, "waiting_despite": order and order.status})


def unwound(step: PayoutStep) -> Ruling:
    if "funded_at" in step.state:
        raise CorridorError("its anchor was funded: it can only be delivered, refunded or written off")
    return Ruling(Verdict.STOP, {"called_off": True})


async def _facts(step: PayoutStep, chosen: Sequence[str] = ()) -> tuple[Terms, Order | None, refunds.Refunds]:
    """As they are now, not as they were when somebody looked or proposed."""
    terms = Terms.read(step.input)
    order = (await ask_anchor(step.services, terms, step.state)).order
    await step.services.rails.bridge.require_up_to_date()
    return terms, order, await refunds.seen(step.services, terms, step.state, order, chosen)


def _require_funded(step: PayoutStep) -> None:
    if "funded_at" not in step.state:
        raise CorridorError("no funding of its anchor is on record: it can only wait or be unwound")


def _require_undelivered(order: Order | None) -> None:
    if order is not None and order.stage is Stage.DELIVERED:
        raise CorridorError("the anchor now says that it delivered: resolve it as delivered, or keep waiting")
