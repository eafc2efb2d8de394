"""What waits for a second person: proposals, and payouts and transfers above the threshold."""

from typing import Any

from starlette.responses import Response

from corridor.console.confirming import Question, confirmed, require_all_done
from corridor.console.pages import payouts, transfers
from corridor.console.visits import Pages, Visit, go_to, refusal
from corridor.errors import NotAllowed, NotFound
from corridor.operators.approvals import approve, list_proposals, reject, show_proposal
from corridor.operators.once import once
from corridor.operators.people import Role
from corridor.operators.rehearsal import rehearse_stop
from corridor.payouts.views import get_payout
from corridor.screening.approvals import Approve, Reject, list_waiting
from corridor.transfers.views import get_transfer

pages = Pages()


@pages.get("/approvals")
async def approvals(visit: Visit) -> Response:
    page = await list_waiting(visit.app, **visit.paging)
    return await visit.show("approvals.html", page=page, proposals=(await list_proposals(visit.app)).data)


@confirmed(pages, "/approvals/{id}/approve")
async def approve_sending(visit: Visit) -> Question:
    found, back, facts = await _waiting(visit)
    if visit.who.name and (found["approval"] or {}).get("requester") == visit.who.name:
        raise NotAllowed("nobody approves what they, or their API key, asked for")
    return Question(
        action=Approve(ids=[found["id"]]),
        title="Approve sending it",
        explanation="The money is on hold already. Once you approve, a worker sends it.",
        button="Approve",
        back=back,
        facts=facts,
    )


@confirmed(pages, "/approvals/{id}/reject")
async def reject_sending(visit: Visit) -> Question:
    found, back, facts = await _waiting(visit)
    return Question(
        action=Reject(ids=[found["id"]]),
        title="Reject it",
        explanation="Nothing is sent, and the hold is released. The customer can read your reason.",
        button="Reject",
        back=back,
        grave=True,
        follows=[(await rehearse_stop(visit.app, found["id"])).shown()] if "outcome" in found else [],
        facts=facts,
    )


@pages.get("/proposals/{number:number}")
async def proposal(visit: Visit) -> Response:
    return await _proposal(visit)


@pages.post("/proposals/{number:number}/approve", role=Role.APPROVER)
async def approve_proposal(visit: Visit) -> Response:
    return await _decide(visit, approving=True)


@pages.post("/proposals/{number:number}/reject")
async def reject_proposal(visit: Visit) -> Response:
    return await _decide(visit, approving=False)


async def _decide(visit: Visit, *, approving: bool) -> Response:
    app, number = visit.app, visit.path["number"]

    async def act() -> dict[str, Any]:
        if approving:
            return await approve(app, visit.who, number, shown=visit.all_typed("shown"))
        await reject(app, visit.who, number, visit.typed("reason"))
        return {}

    try:
        require_all_done(
            await once(app.shards.of_row(number), visit.once, [visit.who, number, approving], act)
        )
    except Exception as error:
        return await _proposal(visit, **refusal(error))
    return go_to(f"/proposals/{number}", done="decided")


async def _proposal(visit: Visit, **refused: Any) -> Response:
    return await visit.show(
        "proposal.html", proposal=await show_proposal(visit.app, visit.path["number"]), **refused
    )


async def _waiting(visit: Visit) -> tuple[dict[str, Any], str, dict[str, object]]:
    try:
        found = await get_payout(visit.app, visit.path["id"])
        back, facts = f"/payouts/{found['id']}", payouts.facts_of(found)
    except NotFound:
        found = await get_transfer(visit.app, visit.path["id"])
        back, facts = f"/transfers/{found['id']}", transfers.facts_of(found)
    approval = found["approval"] or {}
    return (
        found,
        back,
        facts | {"Asked for by": approval.get("requester"), "It waits because": approval.get("cause")},
    )
