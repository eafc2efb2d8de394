"""The step `ledger.reserve`, and what must be so before the held money may be sent."""

from corridor.pauses import wait_if_paused
from corridor.payouts.entries import Entries
from corridor.payouts.outcomes import Outcome, conclude, tell
from corridor.payouts.terms import PARTNER, PayoutStep
from corridor.saga import Cancelled
from corridor.screening.rules import uncounted
from corridor.screening.waiting import wait_for_approval


async def reserve(step: PayoutStep) -> None:
    step.book(Entries(step).reserve())
    if cause := step.input["needs_approval"]:
        tell(step, "needs_approval", reason=cause)


async def release(step: PayoutStep) -> None:
    step.book(Entries(step).release())
    step.write(uncounted(*(step.input[each] for each in ("customer", "asset", "day", "amount"))))
    failure = step.failure or {}
    never_funded = Outcome.CANCELLED if failure.get("type") == Cancelled.__name__ else Outcome.REFUSED
    conclude(step, Outcome(step.state_of(PARTNER).get("outcome", never_funded)), failure.get("message"))


async def cleared_to_send(step: PayoutStep) -> None:
    """Asked by the steps that send, and not as a step of its own: so a rejection is settled on the network
    first, which matters where a restored database has forgotten the approval and the payment.
    """
    if step.input["needs_approval"]:
        await wait_for_approval(step)
    await wait_if_paused(step.services, step.input["route"])
