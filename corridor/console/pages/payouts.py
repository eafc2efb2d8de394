"""Payouts: the list, and where one's money is."""

from decimal import Decimal
from typing import Any

from starlette.responses import Response

from corridor.app import Corridor
from corridor.console.confirming import Question, confirmed
from corridor.console.rendering import money
from corridor.console.timeline import history_of
from corridor.console.visits import Pages, Visit, go_to, refusal
from corridor.console.whereabouts import whereabouts
from corridor.errors import CorridorError
from corridor.operators.decisions import decide
from corridor.operators.payouts import CancelPayout, SupplyDetails
from corridor.payouts.outcomes import Outcome
from corridor.payouts.views import PayoutFilter, get_payout, list_payouts
from corridor.review.evidence import unbooked_refund
from ledger import format_amount

pages = Pages()


@pages.get("/payouts")
async def payouts(visit: Visit) -> Response:
    page = await list_payouts(visit.app, filter_of(visit), **visit.paging)
    return await visit.show("payouts.html", page=page, outcomes=list(Outcome))


@pages.get("/payouts/{id}")
async def payout(visit: Visit) -> Response:
    return await visit.show("payout.html", **await story_of(visit.app, visit.path["id"]))


@pages.post("/payouts/{id}")
async def supply(visit: Visit) -> Response:
    typed = {name: value for name in visit.form if (value := visit.typed(name).strip())}
    fields = {
        whose: {
            name.partition(".")[2]: value for name, value in typed.items() if name.startswith(f"{whose}.")
        }
        for whose in ("recipient", "sender", "transaction")
    }
    action = SupplyDetails(payout=visit.path["id"], fields=fields)
    try:
        result = await decide(visit.app, visit.who, action, "the anchor asked for them", key=visit.once)
    except CorridorError as error:
        return await visit.show("payout.html", **await story_of(visit.app, action.payout), **refusal(error))
    return go_to(f"/payouts/{result['id']}", done="decided")


@confirmed(pages, "/payouts/{id}/cancel")
async def cancel(visit: Visit) -> Question:
    found = await get_payout(visit.app, visit.path["id"])
    return Question(
        action=CancelPayout(payout=found["id"]),
        title="Cancel this payout",
        explanation="If its anchor has been funded meanwhile, it is too late, and the payout goes on.",
        button="Cancel the payout",
        back=f"/payouts/{found['id']}",
        grave=True,
        facts=facts_of(found),
    )


def filter_of(visit: Visit) -> PayoutFilter:
    customer, route, outcome = map(visit.asked, ("customer", "route", "outcome"))
    return PayoutFilter(customer=customer, route=route, outcome=outcome, **visit.period)


def facts_of(payout: dict[str, Any]) -> dict[str, object]:
    recipient = payout["recipient"]
    return {
        "Amount": f"{money(payout['amount'])} {payout['asset']}",
        "Customer": payout["customer"],
        "Recipient": recipient and f"{recipient['name']}, {recipient['account']}",
        "Route": payout["route"],
    }


async def story_of(app: Corridor, payout_id: str, *, refunded: str | None = None) -> dict[str, Any]:
    """`refunded` is what has come back, if its anchor has just been asked."""
    found = await get_payout(app, payout_id)
    history = await history_of(app, found)
    came_back = Decimal(refunded or format_amount(await unbooked_refund(app, found["id"])))
    where = whereabouts(found, came_back=came_back, signed=history.signed)
    return {"payout": found, "moments": history.moments, "where": where}
