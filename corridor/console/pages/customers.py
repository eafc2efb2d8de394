"""Customers, their balances and their statements."""

from starlette.responses import Response

from corridor.books import statement_page
from corridor.console.balances import balances_of
from corridor.console.confirming import Question, confirmed
from corridor.console.rendering import address
from corridor.console.visits import Pages, Visit
from corridor.customers import customer_name, list_customers, show_customer
from corridor.screening.actions import Freeze, Unfreeze

pages = Pages()


@pages.get("/customers")
async def customers(visit: Visit) -> Response:
    page = await list_customers(visit.app, **visit.paging)
    balances = await balances_of(visit.app, [each["name"] for each in page.data])
    return await visit.show("customers.html", page=page, balances=balances)


@pages.get("/customer")
async def customer(visit: Visit) -> Response:
    found, asset = await show_customer(visit.app, name_of(visit)), asset_of(visit)
    page = await statement_page(visit.app, found["name"], asset, **visit.period, **visit.paging)
    return await visit.show("customer.html", customer=found, page=page, asset=asset)


@confirmed(pages, "/customer/freeze")
async def freeze(visit: Visit) -> Question:
    name = name_of(visit)
    return Question(
        action=Freeze(customer=name),
        title=f"Freeze {name}",
        explanation="No new payout, transfer or withdrawal is accepted. What is under way goes on.",
        button="Freeze",
        back=address("/customer", name=name),
        grave=True,
    )


@confirmed(pages, "/customer/unfreeze")
async def unfreeze(visit: Visit) -> Question:
    name = name_of(visit)
    return Question(
        action=Unfreeze(customer=name),
        title=f"Unfreeze {name}",
        explanation="The customer can send money again.",
        button="Unfreeze",
        back=address("/customer", name=name),
    )


def name_of(visit: Visit) -> str:
    return customer_name(visit.asked("name") or "")


def asset_of(visit: Visit) -> str | None:
    return visit.asked("asset") or next(iter(visit.app.settings.assets), None)
