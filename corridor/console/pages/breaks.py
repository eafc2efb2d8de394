"""Reconciliation's breaks, and its runs."""

from starlette.responses import Response

from corridor.console.confirming import Question, confirmed
from corridor.console.rendering import money
from corridor.console.visits import Pages, Visit
from corridor.console.words import label
from corridor.errors import CorridorError
from corridor.operators.approvals import list_proposals
from corridor.reconciling.resolving import ResolveBreak, show_break
from corridor.reconciling.views import list_breaks, list_runs

pages = Pages()


@pages.get("/breaks")
async def breaks(visit: Visit) -> Response:
    status = visit.asked("status") or "open"
    return await visit.show(
        "breaks.html", page=await list_breaks(visit.app, status, **visit.paging), shown=status
    )


@pages.get("/breaks/runs")
async def runs(visit: Visit) -> Response:
    return await visit.show("breaks.html", page=await list_runs(visit.app, **visit.paging), shown="runs")


@pages.get("/breaks/{number:number}")
async def one_break(visit: Visit) -> Response:
    found = await show_break(visit.app, visit.path["number"])
    proposals = [
        each
        for each in (await list_proposals(visit.app)).data
        if each["action"] == ResolveBreak.action and each["summary"]["id"] == found["id"]
    ]
    return await visit.show("break.html", found=found, proposals=proposals)


@confirmed(pages, "/breaks/{number:number}/resolve")
async def resolve(visit: Visit) -> Question:
    found = await show_break(visit.app, visit.path["number"])
    customer, account = visit.asked("customer"), visit.asked("account")
    match visit.asked("how"):
        case "assign" if customer or account:
            action = ResolveBreak(id=found["id"], customer=customer, account=account)
            explanation = f"The payment leaves suspense, and is credited to {customer or account}."
        case "book":
            action, explanation = ResolveBreak(id=found["id"], book=True), "The books follow the network."
        case "accept":
            action = ResolveBreak(id=found["id"])
            explanation = "The difference is accepted. It stays in the proof, and reopens if it grows."
        case _:
            raise CorridorError("choose how the break is to be closed")
    return Question(
        action=action,
        title=f"Close break {found['id']}",
        explanation=explanation,
        button="Close the break",
        back=f"/breaks/{found['id']}",
        facts={
            "Kind": label(found["kind"]),
            "Amount": found["amount"] and f"{money(found['amount'])} {found['asset']}",
            "Cause": found["cause"],
        },
    )
