"""What a person's decision does to a payout that waits at its anchor, or to its return."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from anchors import AnchorError, Order, Stage
from bridge import BridgeError
from corridor.errors import CorridorError
from corridor.payouts import refunds
from corridor.payouts.entries import Entries
from corridor.payouts.outcomes import Outcome, conclude
from corridor.payouts.partner import deliver
from corridor.payouts.terms import PARTNER, PayoutStep, Terms, partner_state
from corridor.saga import Ruling, SagaView, Verdict
from corridor.treasury.strays import require_still_here
from ledger import format_amount

if TYPE_CHECKING:
    from corridor.app import Corridor

_WATCH_SECONDS = 10  # Other anchors' payouts are watched in the same round.


@dataclass(frozen=True)
class AnchorsWord:
    order: Order | None
    why_not: str | None = None


async def ask_anchor(app: "Corridor", saga: PayoutStep | SagaView, *, insist: bool = True) -> AnchorsWord:
    state = partner_state(saga)
    if not state.get("order"):
        return AnchorsWord(None, "no order is on record")
    try:
        gate = app.rails.gate(state["anchor"])
        ask = gate.insist if insist else partial(gate.ask, about=state["order"], seconds=_WATCH_SECONDS)
        return AnchorsWord(await ask(lambda anchor: anchor.order(state["order"])))
    except (AnchorError, BridgeError) as error:
        return AnchorsWord(None, str(error))


async def delivered(step: PayoutStep, chosen: Sequence[str]) -> Ruling:
    """What has come back of it is the customer's."""
    if not partner_state(step).get("never_funded"):  # Or else it paid on credit, and the books will owe it.
        _require_funded(step)
    word, back = await _facts(step, chosen)
    if back.amount >= _still_away(step):
        raise CorridorError("all of its money has come back: resolve it as refunded")
    # Off the hub it must first cross the bridge again, which is for a return to do.
    if back.amount and not (step.name == PARTNER and step.input["leaves_hub"]):
        step.book(Entries(step).given_back("refund.partial", came_back=back.amount))
        refunds.use_up(step, back)
        refunds.note_given_back(step, step.input.get("given_back", 0) + back.amount)
    if step.name == PARTNER:
        return Ruling(Verdict.COMPLETE, result=deliver(step, word.order))
    if step.input["bounced"]:
        conclude(step, Outcome.DELIVERED)
    return Ruling(
        Verdict.COMPLETE,
        result={"came_back": back.amount, "whole": False, "status": word.order and word.order.status},
    )


async def refunded(step: PayoutStep, chosen: Sequence[str], *, unheard: bool) -> Ruling:
    _require_funded(step)
    word, back = await _facts(step, chosen)
    if not back.amount:
        rail = "the far side" if step.input["leaves_hub"] else "Stellar"
        raise CorridorError(f"no unused refund of this payout has been seen on {rail}")
    if back.amount < _still_away(step):
        _require_undelivered(step, word, unheard)
    return _make_the_customer_whole(step, back)


async def written_off(step: PayoutStep, *, unheard: bool) -> Ruling:
    if step.name == PARTNER:
        _require_funded(step)
    word, back = await _facts(step)
    _require_undelivered(step, word, unheard)
    if back.amount:
        raise CorridorError(f"{format_amount(back.amount)} has come back: resolve it as refunded")
    if "funded_at" not in partner_state(step):  # A delivery on credit has bounced: only the debt goes.
        back = refunds.Refunds(_still_away(step))
    return _make_the_customer_whole(step, back)


async def keep_waiting(step: PayoutStep) -> Ruling:
    if "funded_at" in step.state and step.state["order"] is None:
        raise CorridorError("no order is on record to wait for: ask the anchor about the funding's memo")
    order = (await ask_anchor(step.services, step)).order
    state = {"waiting_since": step.now, "missing_since": step.now, "waiting_despite": order and order.status}
    return Ruling(Verdict.RESUME, state)


def unwound(step: PayoutStep) -> Ruling:
    if "funded_at" in step.state:
        raise CorridorError("its anchor was funded: it can only be delivered, refunded or written off")
    return Ruling(Verdict.STOP, {"called_off": True})


def _make_the_customer_whole(step: PayoutStep, back: refunds.Refunds) -> Ruling:
    back = replace(back, amount=min(back.amount, _still_away(step)))
    lost = _still_away(step) - back.amount
    if step.name == PARTNER:
        return Ruling(Verdict.FAIL, refunds.book(step, back))
    terms = Terms.of(step)
    step.book(Entries(step).given_back("returned", came_back=back.amount, lost=lost, fee=terms.fee))
    refunds.use_up(step, back)
    refunds.note_given_back(step, terms.amount)
    if not step.input["bounced"]:
        conclude(step, Outcome.RETURNED, step.input["cause"])
    return Ruling(Verdict.COMPLETE, result={"came_back": back.amount, "whole": True})


async def _facts(step: PayoutStep, chosen: Sequence[str] = ()) -> tuple[AnchorsWord, refunds.Refunds]:
    """As they are now, not as they were when somebody looked or proposed."""
    await step.services.rails.bridge.follower.outwait_the_quiet()
    word = await ask_anchor(step.services, step)
    back = await refunds.seen(step.services, step, word.order, chosen)
    for payment in back.payments:
        await require_still_here(step.services, payment)
    return word, back


def _still_away(step: PayoutStep) -> int:
    return int(step.input["amount"] - step.input.get("given_back", 0))


def _require_funded(step: PayoutStep) -> None:
    if "funded_at" not in partner_state(step):
        raise CorridorError("no funding of its anchor is on record: it can only wait or be unwound")


def _require_undelivered(step: PayoutStep, word: AnchorsWord, unheard: bool) -> None:
    if word.order is None and partner_state(step).get("order") and not unheard:
        raise CorridorError("the anchor cannot be heard, and may have delivered: try again, or say --unheard")
    if word.order is not None and word.order.stage is Stage.DELIVERED:
        raise CorridorError("the anchor now says that it delivered: resolve it as delivered")
