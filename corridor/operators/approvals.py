"""The second person's part."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from operator import itemgetter
from typing import Any

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from bridge import BridgeError
from corridor.app import Corridor
from corridor.errors import CorridorError, NotAllowed, NotFound, TryLater
from corridor.explaining import explain
from corridor.operators import users
from corridor.operators.audit import Decision
from corridor.operators.copies import spread_users
from corridor.operators.decisions import Action, reason_of
from corridor.operators.once import all_was_refused
from corridor.operators.people import Role, Somebody, sign_in, via_of
from corridor.operators.previews import CHANGED
from corridor.paging import Page
from corridor.plain import Json
from corridor.reconciling.resolving import ResolveBreak
from corridor.review.resolving import Resolve
from corridor.screening.actions import TWO_PERSON_ACTIONS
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
        users.SetRole,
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
        *TWO_PERSON_ACTIONS,
    )
}
_OPEN = """
    select id, created_at, status, proposer, action, summary, reason from proposals
    where status in ('open', 'approved') and created_at > now() - :life order by id
"""
_READ = """
    select p.*, p.created_at <= now() - :life as expired, u.disabled_at is not null as proposer_left,
           u.role as proposer_role
    from proposals p join users u on u.name = p.proposer where p.id = cast(:id as bigint)
"""
_SHOWN = ("id", "created_at", "status", "proposer", "approver", "action", "summary", "reason")
_STAGES = """
    select distinct coalesce(details ->> 'stage', 'done') from audit_log
    where proposal = :id and action = :action
"""
_SET = "update proposals set status = :status, approver = :approver where id = :id"


async def list_proposals(app: Corridor) -> Page:
    """Those that are open, oldest first."""

    async def read(shard: Corridor) -> list[Json]:
        async with shard.database.connect() as connection:
            return [dict(each) for each in (await connection.execute(text(_OPEN), {"life": LIFE})).mappings()]

    found = await app.shards.ask_all(read)
    proposals = (row for rows in found.by_shard.values() for row in rows)
    return Page(sorted(proposals, key=itemgetter("created_at", "id")), None, found.unreachable)


async def show_proposal(app: Corridor, proposal_id: int) -> Json:
    """With what approving it now would book, or else the `obstacle` to that."""
    shard = app.shards.of_row(proposal_id)
    async with shard.database.connect() as connection:
        proposal = await _proposal(connection, proposal_id)
    shown = {name: getattr(proposal, name) for name in _SHOWN}
    try:
        _require_open(proposal)
        previews = await _approvable_action(proposal).preview(shard)
    except Exception as error:
        if (obstacle := explain(error)) is None:
            raise
        return shown | {"previews": [], "obstacle": obstacle}
    if proposal.shown is not None:
        previews = [
            each if each.refusal or each.fingerprint in proposal.shown else replace(each, refusal=CHANGED)
            for each in previews
        ]
    return shown | {"previews": [each.shown() for each in previews], "obstacle": None}


async def approve(
    app: Corridor, credentials: Somebody, proposal_id: int, *, shown: Sequence[str] | None = None
) -> Json:
    """Carry the proposal out. If that is refused or interrupted, it can be approved again.

    It books only what its proposer was shown, and what the approver was `shown`.
    """
    await spread_users(app)
    app = app.shards.of_row(proposal_id)
    person = await sign_in(app.database, credentials, Role.APPROVER)
    async with app.database.begin() as connection:
        proposal = await _proposal(connection, proposal_id, lock=True)
        _require_open(proposal)
        if proposal.proposer == person:
            raise NotAllowed("nobody approves their own proposal")
        action = _approvable_action(proposal)
        if proposal.shown is not None:
            shown = [each for each in proposal.shown if shown is None or each in shown]
        decision = Decision(
            proposal.action,
            proposal.reason,
            proposal.proposer,
            person,
            proposal_id,
            via_of(credentials),
            shown,
        )
        approved = replace(decision, action="proposal.approved")
        await connection.execute(text(_SET), {"id": proposal_id, "status": "approved", "approver": person})
        await write_all(connection, [approved.line(f"proposal {proposal_id}")])
    try:
        result = await action.carry_out(app, decision)
    except (TryLater, BridgeError):  # Either may come halfway. Then it is for approving again.
        if not await _stages_reached(app, proposal):
            await _set_status(app, proposal_id, proposal.status, person)
        raise
    except (CorridorError, LedgerError):
        await _set_status(app, proposal_id, await _after_refusal(app, proposal), person)
        raise
    status = await _after_refusal(app, proposal) if all_was_refused(result) else "done"
    await _set_status(app, proposal_id, status, person)
    return {"proposal": None} | result


async def reject(app: Corridor, credentials: Somebody, proposal_id: int, reason: str) -> None:
    """Any operator may, its proposer included."""
    await spread_users(app)
    app = app.shards.of_row(proposal_id)
    person = await sign_in(app.database, credentials, Role.OPERATOR)
    rejected = Decision(
        "proposal.rejected", reason_of(reason), person, proposal=proposal_id, via=via_of(credentials)
    )
    async with app.database.begin() as connection:
        proposal = await _proposal(connection, proposal_id, lock=True)
        _require_open(proposal)
        if proposal.status == "approved":
            raise CorridorError(
                f"proposal {proposal_id} is being carried out: if that broke off, approve it again"
            )
        await connection.execute(text(_SET), {"id": proposal_id, "status": "rejected", "approver": None})
        await write_all(connection, [rejected.line(f"proposal {proposal_id}")])


async def _proposal(connection: AsyncConnection, proposal_id: int, *, lock: bool = False) -> Any:
    sql = text(_READ + (" for update of p" if lock else ""))
    proposal = (await connection.execute(sql, {"id": proposal_id, "life": LIFE})).one_or_none()
    if proposal is None:
        raise NotFound(f"there is no proposal {proposal_id}")
    return proposal


def _require_open(proposal: Any) -> None:
    if proposal.status not in ("open", "approved"):
        raise CorridorError(f"proposal {proposal.id} is already {proposal.status}")


def _approvable_action(proposal: Any) -> Action:
    if proposal.expired:
        raise CorridorError(f"proposal {proposal.id} is more than {LIFE.days} days old: make it again")
    if proposal.proposer_left:
        raise CorridorError(f"{proposal.proposer}, who made the proposal, has been disabled")
    action = _ACTIONS[proposal.action](**proposal.arguments)
    Role(proposal.proposer_role).require(
        action.proposer_role or action.role, f"its proposer {proposal.proposer}"
    )
    return action


async def _after_refusal(app: Corridor, proposal: Any) -> str:
    """An earlier approval that broke off may have done it, and that be the very cause of the refusal."""
    was_done = proposal.status == "approved" and "done" in await _stages_reached(app, proposal)
    return "done" if was_done else "open"


async def _stages_reached(app: Corridor, proposal: Any) -> set[str]:
    """An action's line in the audit log commits with its effect, or else says `begun` or `done`."""
    async with app.database.connect() as connection:
        return set(await connection.scalars(text(_STAGES), {"id": proposal.id, "action": proposal.action}))


async def _set_status(app: Corridor, proposal_id: int, status: str, approver: str | None) -> None:
    async with app.database.begin() as connection:
        values = {"id": proposal_id, "status": status, "approver": approver}
        # Of two approvals at once, the one that got it done has the last word.
        await connection.execute(
            text(_SET + ("" if status == "done" else " and status = 'approved'")), values
        )
