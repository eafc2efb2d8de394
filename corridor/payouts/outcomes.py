"""How a payout came out for the customer, as opposed to how far its saga has got."""

from enum import StrEnum

from corridor.payouts.terms import PayoutStep
from ledger.batching import Write

_SET_OUTCOME = """
    update payouts p set outcome = o.outcome
    from jsonb_to_recordset(%s) o (id uuid, outcome text) where p.id = o.id
"""


class Outcome(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    REFUSED = "refused"
    CANCELLED = "cancelled"
    REFUNDED = "refunded"
    WRITTEN_OFF = "written_off"


def conclude(step: PayoutStep, outcome: Outcome) -> None:
    """Set the outcome and emit its event, in the commit that moves the customer's money."""
    step.write(Write(_SET_OUTCOME, {"id": step.saga_id, "outcome": outcome}))
    reason = step.failure["message"] if step.failure and step.undoing else None
    step.emit(f"payout.{outcome}", {"id": step.saga_id, "outcome": outcome, "reason": reason})
