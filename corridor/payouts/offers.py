"""What a customer can choose from: the routes, and a price on one."""

from typing import Any

from corridor.app import Corridor
from corridor.customers import customer_name
from corridor.operators.pausing import list_pauses
from corridor.payouts.checking import recipient_of
from corridor.payouts.quotes import get_quote
from ledger import format_amount


async def list_routes(app: Corridor) -> list[dict[str, Any]]:
    paused = {each["route"] for each in await list_pauses(app)}
    return [
        {"name": name, "simulated": route.leaves_hub, "paused": name in paused}
        | {each: getattr(route, each) for each in ("asset", "currency", "method", "country")}
        | {
            each: format_amount(getattr(route, each))
            for each in ("fee", "fee_percent", "min_amount", "max_amount")
        }
        for name, route in app.settings.routes.items()
    ]


async def quote_for(
    app: Corridor,
    *,
    route: str,
    amount: str | None = None,
    receive: str | None = None,
    customer: str | None = None,
    name: str | None = None,
    account: str | None = None,
    bank_code: str | None = None,
) -> dict[str, Any]:
    """An anchor's quote is for whoever logged in, so the customer's own shard asks for it."""
    recipient_id, way = None, app.settings.route(route)
    if customer is not None:
        customer = customer_name(customer)
        app = await app.shards.of_customer(customer)
        if name is not None and account is not None:
            recipient_id = recipient_of(app, customer, way.method, way.country, name, account, bank_code).id
    return await get_quote(app, route=route, amount=amount, receive=receive, recipient_id=recipient_id)
