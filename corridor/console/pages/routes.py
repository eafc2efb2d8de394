"""Routes, and pausing one or all of them."""

from starlette.responses import Response

from corridor.console.confirming import Question, confirmed
from corridor.console.visits import Pages, Visit
from corridor.operators.pausing import Pause, Resume, list_pauses
from ledger import MAX_AMOUNT, format_amount

pages = Pages()


@pages.get("/routes")
async def routes(visit: Visit) -> Response:
    pauses = {each["route"]: each for each in await list_pauses(visit.app)}
    return await visit.show("routes.html", pauses=pauses, decimal=format_amount, no_limit=MAX_AMOUNT)


@confirmed(pages, "/routes/pause")
async def pause(visit: Visit) -> Question:
    return Question(
        action=Pause(route=visit.asked("route")),
        title=f"Pause {_what(visit)}",
        explanation="No new payment is signed, though one in flight can still land for a minute. "
        + (
            "New payouts on it are refused."
            if visit.asked("route")
            else "Payouts are still accepted, and wait."
        ),
        button="Pause",
        back="/routes",
        grave=True,
    )


@confirmed(pages, "/routes/resume")
async def resume(visit: Visit) -> Question:
    return Question(
        action=Resume(route=visit.asked("route")),
        title=f"Resume {_what(visit)}",
        explanation="The payouts that have been waiting are sent at once.",
        button="Resume",
        back="/routes",
    )


def _what(visit: Visit) -> str:
    return f"the route {route}" if (route := visit.asked("route")) else "all sending"
