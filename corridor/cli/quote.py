"""`corridor quote`"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from corridor.cli.payout import Amount, BankCode, Route
from corridor.cli.printing import print_record
from corridor.cli.running import AsJson, group, with_corridor

if TYPE_CHECKING:
    from corridor.app import Corridor

commands = group()


@commands.command()
def quote(
    route: Route,
    amount: Amount = None,
    receive: Annotated[str | None, typer.Option(help="What is to arrive, instead of --amount.")] = None,
    customer: Annotated[
        str | None, typer.Option(help="With --name and --account, for a firm SEP-6 quote.")
    ] = None,
    name: str | None = None,
    account: str | None = None,
    bank_code: BankCode = None,
    as_json: AsJson = False,
) -> None:
    """Show what a payout would be charged, and what would arrive."""
    from corridor.customers import customer_name
    from corridor.payouts.checking import recipient_of
    from corridor.payouts.quotes import get_quote

    if (amount is None) == (receive is None):
        raise typer.BadParameter("give either --amount or --receive")
    if (name or account) and not (customer and name and account):
        raise typer.BadParameter("give --customer, --name and --account together")

    async def action(app: "Corridor") -> dict[str, Any]:
        recipient_id, way = None, app.settings.route(route)
        if customer and name and account:
            whose = customer_name(customer)
            recipient_id = recipient_of(app, whose, way.method, way.country, name, account, bank_code).id
        return await get_quote(app, route=route, amount=amount, receive=receive, recipient_id=recipient_id)

    print_record(with_corridor(action), as_json)
