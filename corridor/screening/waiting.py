"""A saga's side of the second-person rule: asking for an approval, and waiting for it."""

from typing import TYPE_CHECKING

from corridor.errors import NotAllowed
from corridor.saga import StepContext, StepFailed, Wait
from corridor.screening.rules import Spending
from ledger.batching import Write

if TYPE_CHECKING:
    from corridor.app import Corridor
    from corridor.operators.people import Vouched

LIFE_DAYS = 7
WAITING_FOR = "a person to approve it"
_RECHECK_SECONDS = 5 * 60  # A decision wakes it sooner.

_ASK = """
    insert into approvals (id, spending, cause, requester, via)
    select id, spending, cause, requester, via from jsonb_populate_recordset(null::approvals, %s)
"""
_LAPSE = """
    update approvals a set verdict = 'lapsed', decided_at = now()
    from jsonb_to_recordset(%s) l (id uuid) where a.id = l.id and verdict is null
"""
_VERDICT = f"""
    select json_build_array(verdict, reason, created_at < now() - interval '{LIFE_DAYS} days')
    from approvals where id = (q #>> '{{}}')::uuid
"""
# For a query that has the saga's row, or its payout's, as `p`.
APPROVAL = """(
    select json_build_object(
        'status', coalesce(verdict, 'pending'), 'cause', cause, 'requester', requester,
        'decided_by', decided_by
    ) from approvals where id = p.id
)"""


async def require_requester(shard: "Corridor", requester: "Vouched | None", cause: str) -> None:
    """Or else the one who asked could be the one who approves."""
    if not (requester and requester.name) and await shard.lookups.ask("exists (select from users)", None):
        how = f"{requester.via} is nobody's" if requester else "give --user"
        raise NotAllowed(
            f"it needs a second person, since {cause}, so the first must sign in: {how}",
            code="sign_in_needed",
        )


def approval_asked(spending: Spending, cause: str, requester: "Vouched | None") -> Write:
    person, via = (requester.name, requester.via) if requester else (None, None)
    return Write(
        _ASK, {"id": spending.id, "spending": spending, "cause": cause, "requester": person, "via": via}
    )


def approval_lapsed(saga_id: str) -> Write:
    return Write(_LAPSE, {"id": saga_id})


async def wait_for_approval(step: StepContext["Corridor"]) -> None:
    verdict, reason, is_old = await step.services.lookups.ask(_VERDICT, step.saga_id)
    if verdict == "rejected":
        raise StepFailed(f"it was not approved: {reason}")
    if verdict != "approved":
        if is_old:
            raise StepFailed(f"nobody approved it within {LIFE_DAYS} days")
        raise Wait(WAITING_FOR, seconds=_RECHECK_SECONDS, queued=True)
