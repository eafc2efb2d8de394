"""Transfers between customers."""

from typing import Any

from starlette.responses import Response

from corridor.console.confirming import Question, confirmed
from corridor.console.rendering import money
from corridor.console.timeline import history_of
from corridor.console.visits import Pages, Visit
from corridor.operators.people import Role
from corridor.operators.transfers import MakeTransfer
from corridor.transfers.views import get_transfer, list_transfers

pages = Pages()


@pages.get("/transfers")
async def transfers(visit: Visit) -> Response:
    source, destination = visit.asked("source"), visit.asked("destination")
    page = await list_transfers(visit.app, source=source, destination=destination, **visit.paging)
    return await visit.show("transfers.html", page=page)


@pages.get("/transfers/new", role=Role.OPERATOR)
async def form(visit: Visit) -> Response:
    return await visit.show("new_transfer.html")


@confirmed(pages, "/transfers/make")
async def make(visit: Visit) -> Question:
    typed = {name: visit.asked(name) or "" for name in ("source", "destination", "amount", "key")}
    action = MakeTransfer(**typed, asset=visit.asked("asset"))
    return Question(
        action=action,
        title="Make this transfer",
        explanation="It is screened as a payout is, and costs no fee. It cannot be called back.",
        button="Transfer",
        back="/transfers",
        then=lambda result: f"/transfers/{result['id']}",
        facts={
            "Amount": f"{action.amount} {visit.app.settings.asset(action.asset).code}",
            "Idempotency key": action.key,
            "From": action.source,
            "To": action.destination,
        },
    )


@pages.get("/transfers/{id}")
async def transfer(visit: Visit) -> Response:
    found = await get_transfer(visit.app, visit.path["id"])
    history = await history_of(visit.app, found | {"transactions": []})
    return await visit.show("transfer.html", transfer=found, moments=history.moments)


def facts_of(transfer: dict[str, Any]) -> dict[str, object]:
    return {
        "Amount": f"{money(transfer['amount'])} {transfer['asset']}",
        "From": transfer["from"],
        "To": transfer["to"],
    }
