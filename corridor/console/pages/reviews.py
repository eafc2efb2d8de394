"""Sagas under review, and stuck ones: the queues, the evidence, and the decision."""

from starlette.responses import Response

from corridor.console.confirming import Question, confirmed
from corridor.console.pages.payouts import facts_of, story_of
from corridor.console.rendering import money
from corridor.console.timeline import history_of
from corridor.console.visits import PAGE_SIZE, Pages, Visit
from corridor.console.words import RESOLUTIONS, label
from corridor.errors import CorridorError
from corridor.operators.approvals import list_proposals
from corridor.payouts.views import get_payout
from corridor.review.evidence import show_review
from corridor.review.queue import Filter, cases_of, page_of_reviews, summary
from corridor.review.resolving import Resolution, Resolve
from corridor.saga import Status

pages = Pages()


@pages.get("/reviews")
async def reviews(visit: Visit) -> Response:
    return await _queue(visit, Status.MANUAL_REVIEW)


@pages.get("/stuck")
async def stuck(visit: Visit) -> Response:
    return await _queue(visit, Status.STUCK)


@confirmed(pages, "/reviews/resolve")
async def resolve(visit: Visit) -> Question:
    resolution, ids = visit.asked("as") or "", visit.request.query_params.getlist("id")
    if resolution not in RESOLUTIONS or not 0 < len(ids) <= PAGE_SIZE:
        raise CorridorError(
            f"choose from 1 to {PAGE_SIZE} that wait for a person, and what is to become of them"
        )
    refunds, unheard = [named] if (named := visit.asked("refund")) else [], bool(visit.asked("unheard"))
    action = Resolve(resolution=resolution, ids=ids, refunds=refunds, unheard=unheard)
    async with (await action.shard(visit.app)).database.connect() as connection:
        cases = [summary(each) for each in await cases_of(connection, ids)]
    first, (button, explanation) = cases[0], RESOLUTIONS[resolution]
    if len(cases) > 1:
        back, facts = "/stuck" if resolution == Resolution.RETRY else "/reviews", {}
    elif first["kind"] == "payout" or first["payout"]:
        payout = await get_payout(visit.app, first["payout"] or first["id"])
        back, facts = f"/payouts/{payout['id']}", facts_of(payout)
    else:
        back, facts = (
            f"/reviews/{first['id']}",
            {label(first["kind"]): f"{money(first['amount'])} {first['asset']}"},
        )
    return Question(
        action=action,
        title=button + (f": {len(cases)} at once" if len(cases) > 1 else ""),
        explanation=explanation
        + (" The anchor has not been heard, and may have delivered." if unheard else ""),
        button=button,
        back=back,
        grave=resolution == Resolution.WRITE_OFF,
        facts=facts,
        about={each["id"]: each for each in cases},
    )


@pages.get("/reviews/{id}")
async def review(visit: Visit) -> Response:
    case = await show_review(visit.app, visit.path["id"])
    proposals = [
        each
        for each in (await list_proposals(visit.app)).data
        if case["id"] in each["summary"].get("ids", ())
    ]
    if "outcome" in case:
        is_undecided = "refunded" in case["resolutions"]  # Or else any refund has been used.
        refunded = case.get("refunded") if is_undecided else None
        story = await story_of(visit.app, case["payout"] or case["id"], refunded=refunded)
    else:
        reference = (await (await visit.app.shards.of_saga(case["id"])).engine.view(case["id"])).input[
            "reference"
        ]
        story = {
            "payout": None,
            "moments": (await history_of(visit.app, case | {"reference": reference})).moments,
        }
    return await visit.show("review.html", case=case, proposals=proposals, **story)


async def _queue(visit: Visit, status: Status) -> Response:
    wanted = Filter(status, None, visit.asked("anchor"), visit.asked("customer"), visit.asked("containing"))
    page = await page_of_reviews(visit.app, wanted, **visit.paging)
    return await visit.show("reviews.html", page=page, is_stuck=status is Status.STUCK)
