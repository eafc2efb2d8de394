"""How a payout came out for the customer, as opposed to how far its saga has got."""

from enum import StrEnum

from corridor.payouts.terms import PayoutStep
from corridor.screening.waiting import approval_lapsed
from ledger.batching import Write

_SET_OUTCOME = """
    update payouts p set outcome = o.outcome
    from jsonb_to_recordset(%s) o (id uuid, outcome text) where p.id = o.id
"""
# Never later than it was: something may have just arrived for it.
# And never the same, so that a watcher who is looking at it right now leaves this time alone.
_WATCH = """
    update payouts p set watch_at = least(
        watch_at - interval '1 us', now() + make_interval(secs => w.seconds)
    )
    from jsonb_to_recordset(%s) w (id uuid, seconds float8) where p.id = w.id
"""


class Outcome(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    REFUSED = "refused"
    CANCELLED = "cancelled"
    REFUNDED = "refunded"
    WRITTEN_OFF = "written_off"
    RETURNED = "returned"


def conclude(step: PayoutStep, outcome: Outcome, reason: str | None = None) -> None:
    """Set the outcome and emit its event, in the commit that makes it true."""
    payout_id = step.input.get("payout", step.saga_id)
    step.write(Write(_SET_OUTCOME, {"id": payout_id, "outcome": outcome}))
    if step.input["needs_approval"]:
        step.write(approval_lapsed(payout_id))
    tell(step, outcome, outcome=outcome, reason=reason)


def tell(step: PayoutStep, what: str, **data: object) -> None:
    """Emit `payout.<what>`, with what a receiver needs to find its own record."""
    payout_id = step.input.get("payout", step.saga_id)
    about = {name: step.input[name] for name in ("customer", "key", "reference")}
    step.emit(f"payout.{what}", {"id": payout_id} | about | data, about=payout_id)


def watch(payout_id: str, *, in_seconds: float) -> Write:
    return Write(_WATCH, {"id": payout_id, "seconds": in_seconds})
