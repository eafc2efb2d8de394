"""The step `ledger.reserve`."""

from corridor.payouts.entries import Entries
from corridor.payouts.outcomes import Outcome, conclude
from corridor.payouts.terms import PARTNER, PayoutStep
from corridor.saga import Cancelled


async def reserve(step: PayoutStep) -> None:
    step.book(Entries(step).reserve())


async def release(step: PayoutStep) -> None:
    step.book(Entries(step).release())
    failure = step.failure or {}
    never_funded = Outcome.CANCELLED if failure.get("type") == Cancelled.__name__ else Outcome.REFUSED
    conclude(step, Outcome(step.state_of(PARTNER).get("outcome", never_funded)), failure.get("message"))
