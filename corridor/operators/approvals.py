"""The second person's part."""

from datetime import timedelta
from typing import Any

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from corridor.app import Corridor
from corridor.errors import CorridorError, NotFound
from corridor.operators import users
from corridor.operators.audit import Decision
from corridor.operators.decisions import Action, Json, reason_of
from corridor.operators.people import Somebody, sign_in
from corridor.reconciling.resolving import ResolveBreak
from corridor.review.resolving import Resolve
from corridor.treasury import actions, corrections, upkeep
from ledger import LedgerError
from ledger.batching import write_all

LIFE = timedelta(days=7)

_ACTIONS: dict[str, type[Action]] = {
    each.action: each
    for each in (
        Resolve,
        ResolveBreak,
        users.AddUser,
        actions.TopUp,
        actions.WithdrawFees,
        actions.Sweep,
        actions.Withdraw,
        actions.Return,
        actions.CancelMove,
        corrections.Assign,
        corrections.BookOutside,
        upkeep.SetChannels,
        upkeep.TopUpChannels,
        upkeep.RepairNetwork,
    )
}
_OPEN = """
    select id, created_at, status, proposer, action, summary, reason from proposals
    where status in ('open', 'approved') and created_at > now() - :life order by id
"""
_LOCK = """
    select p.*, p.created_at <= now() - :life as expired, u.disabled_at is not null as proposer_left
    from proposals p join users u on u.name = p.proposer where p.id = :id for update of p
"""
_SET = "update proposals set status = :status, approver = :approver where id = :id"


async def list_proposals(app: Corridor) -> list[Json]:
    """Those that are open, oldest first."""
    async with app.database.connect() as connection:
        rows = await connection.execute(text(_OPEN), {"life": LIFE})
    return [dict(each) for each in rows.mappings()]


async def approve(app: Corridor, credentials: Somebody, proposal_id: int) -> Json:
    """Carry the proposal out. If that is refused or interrupted, it can be approved again."""
    person = await sign_in(app.database, credentials)
    async with app.database.begin() as connection:
        proposal = await _open_proposal(connection, proposal_id)
        if proposal.proposer == person:
            raise CorridorError("nobody approves their own proposal")
        if proposal.expired:
            raise CorridorError(f"proposal {proposal_id} is more than {LIFE.days} days old: make it again")
        if proposal.proposer_left:
            raise CorridorError(f"{proposal.proposer}, who made the proposal, has been disabled")
        approved = Decision("proposal.approved", proposal.reason, proposal.proposer, person, proposal_id)
        await connection.execute(text(_SET), {"id": proposal_id, "status": "approved", "approver": person})
        await write_all(connection, [approved.line(f"proposal {proposal_id}")])
    decision = Decision(proposal.action, proposal.reason, proposal.proposer, person, proposal_id)
    try:
        result = await _ACTIONS[proposal.action](**proposal.arguments).carry_out(app, decision)
    except (CorridorError, LedgerError):  # Nothing was done, unless by an earlier approval.
        await _set_status(app, proposal_id, proposal.status, person)
        raise
    await _set_status(app, proposal_id, proposal.status if result.get("resolved") == [] else "done", person)
    return {"proposal": None} | result


async def reject(app: Corridor, credentials: Somebody, proposal_id: int, reason: str) -> None:
    """Anybody may, its proposer included."""
    person = await sign_in(app.database, credentials)
    rejected = Decision("proposal.rejected", reason_of(reason), person, proposal=proposal_id)
    async with app.database.begin() as connection:
        if (await _open_proposal(connection, proposal_id)).status == "approved":
            raise CorridorError(
                f"proposal {proposal_id} is being carried out: if that broke off, approve it again"
            )
        await connection.execute(text(_SET), {"id": proposal_id, "status": "rejected", "approver": None})
        await write_all(connection, [rejected.line(f"proposal {proposal_id}")])


async def _open_proposal(connection: AsyncConnection, proposal_id: int) -> Any:
    proposal = (await connection.execute(text(_LOCK), {"id": proposal_id, "life": LIFE})).one_or_none()
    if proposal is None:
        raise NotFound(f"there is no proposal {proposal_id}")
    if proposal.status not in ("open", "approved"):
        raise CorridorError(f"proposal {proposal_id} is already {proposal.status}")
    return proposal


async def _set_status(app: Corridor, proposal_id: int, status: str, approver: str | None) -> None:
    async with app.database.begin() as connection:
        values = {"id": proposal_id, "status": status, "approver": approver}
        # Of two approvals at once, the one that got it done has the last word.
        await connection.execute(
            text(_SET + ("" if status == "done" else " and status = 'approved'")), values
        )
