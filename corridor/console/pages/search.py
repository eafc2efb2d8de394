"""The search box's answer. A single match is gone to at once."""

from starlette.responses import Response

from corridor.console.finding import Found, find
from corridor.console.rendering import address
from corridor.console.visits import Pages, Visit, go_to

pages = Pages()

_FOLDERS = {"transfer": "/transfers", "batch": "/batches"}


@pages.get("/search")
async def search(visit: Visit) -> Response:
    typed = visit.asked("q")
    found = await find(visit.app, typed) if typed else Found()
    others = {f"{_FOLDERS.get(kind, '/reviews')}/{each}": (kind, each) for each, kind in found.others.items()}
    customers = [address("/customer", name=each) for each in found.customers]
    matches = [*(f"/payouts/{each}" for each in found.payouts), *others, *customers]
    if len(matches) == 1 and not found.payments and found.customers in ([], [typed]):
        return go_to(matches[0])
    return await visit.show("search.html", typed=typed, found=found, others=others)
