"""The second person's part."""

from datetime import timedelta
from typing import Any

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from corridor.app import Corridor
from corridor.errors import CorridorError
from corridor.operators import users
from corridor.operators.audit import Decision
from corridor.operators.decisions import Action, Json, reason_of
from corridor.operators.people import Credentials, sign_in
from corridor.review.resolving import Resolve
from corridor.treasury import actions, corrections, upkeep
from ledger.batching import write_all

LIFE = timedelta(days=7)

_ACTIONS: dict[str, type[Action]] = {
    each.action: each
    for each in (
        Resolve,
        users.AddUser,
        actions.TopUp,
        actions.WithdrawFees,
        actions.Sweep,
        actions.Withdraw,
        actions.Return,
        corrections.Assign,
        corrections.BookOutside,
        upkeep.SetChannels,
        upkeep.TopUpChannels,
        upkeep.RepairNetwork,
    )
}
_OPEN = "select * from proposals where status = 'open' and created_at > now() - :life order by id"
_LOCK = """
    select p.*, p.created_at <= now() - :life as expired, u.disabled_at is not null as proposer_left
    from proposals p join users u on u.name = p.proposer where p.id = :id for update of p
"""
_SET = "update proposals set status = :status, approver = :approver where id = :id"


async def list_proposals(app: Corridor) -> list[Json]:
    """Those that are open, oldest first."""
    async with app.database.connect() as connection:
        rows = await connection.execute(text(_OPEN), {"life": LIFE})
    return [
        {name: row._mapping[name] for name in ("id", "created_at", "proposer", "action", "reason")}
        | {"arguments": _action(row).shown()}
        for row in rows
    ]


async def approve(app: Corridor, credentials: Credentials | None, proposal_id: int) -> Json:
    """Carry the proposal out. If that is refused or interrupted, it stays open and can be approved again."""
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
        await write_all(connection, [approved.line(f"proposal {proposal_id}")])
    decision = Decision(proposal.action, proposal.reason, proposal.proposer, person, proposal_id)
    result = await _action(proposal).carry_out(app, decision)
    async with app.database.begin() as connection:
        await connection.execute(text(_SET), {"id": proposal_id, "status": "done", "approver": person})
    return {"proposal": None} | result


async def reject(app: Corridor, credentials: Credentials | None, proposal_id: int, reason: str) -> None:
    """Anybody may, its proposer included."""
    person = await sign_in(app.database, credentials)
    rejected = Decision("proposal.rejected", reason_of(reason), person, proposal=proposal_id)
    async with app.database.begin() as connection:
        await _open_proposal(connection, proposal_id)
        await connection.execute(text(_SET), {"id": proposal_id, "status": "rejected", "approver": None})
        await write_all(connection, [rejected.line(f"proposal {proposal_id}")])


async def _open_proposal(connection: AsyncConnection, proposal_id: int) -> Any:
    proposal = (await connection.execute(text(_LOCK), {"id": proposal_id, "life": LIFE})).one_or_none()
    if proposal is None:
        raise CorridorError(f"there is no proposal {proposal_id}")
    if proposal.status != "open":
        raise CorridorError(f"proposal {proposal_id} is already {proposal.status}")
    return proposal


def _action(proposal: Any) -> Action:
    return _ACTIONS[proposal.action](**proposal.arguments)
