"""Waiting on an anchor without holding a worker."""

from typing import NoReturn

from anchors import NeedsInfo
from corridor.payouts.outcomes import tell
from corridor.payouts.terms import PayoutStep
from corridor.saga import Wait

LONGEST_POLL_SECONDS = 15 * 60


def pause_after(shortest: float, waited: float) -> float:
    """Half as long as it has taken so far."""
    return min(max(waited / 2, shortest, 0.1), LONGEST_POLL_SECONDS)


def poll_later(
    step: PayoutStep, waiting_for: str, *, since: float, seconds: float, overdue: type[Exception]
) -> NoReturn:
    """Look again later, or raise `overdue` once `seconds` have passed."""
    waited = step.now - since
    if waited >= seconds:
        raise overdue(f"the route's deadline passed while waiting for {waiting_for}")
    raise Wait(
        waiting_for,
        seconds=min(pause_after(step.services.settings.horizon_poll_seconds, waited), seconds - waited),
    )


async def wait_for_info(step: PayoutStep, needed: NeedsInfo, *, overdue: type[Exception]) -> NoReturn:
    if step.state.get("missing") != needed.missing:
        tell(step, "needs_info", missing_fields=needed.missing)
        await step.checkpoint(missing=needed.missing, missing_since=step.now, troubled_at=None)
    since, seconds = step.state["missing_since"], step.input["info_seconds"]
    poll_later(step, f"a person to supply {needed}", since=since, seconds=seconds, overdue=overdue)
