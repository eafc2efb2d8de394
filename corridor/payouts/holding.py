"""The step `ledger.reserve`."""

from corridor.payouts.entries import Entries
from corridor.payouts.outcomes import Outcome, conclude
from corridor.payouts.terms import PayoutStep


async def reserve(step: PayoutStep) -> None:
    step.book(Entries(step).reserve())


async def release(step: PayoutStep) -> None:
    step.book(Entries(step).release())
    conclude(step, Outcome.REFUSED)
