"""`corridor quote`"""

from typing import Annotated

import typer

from corridor.cli.payout import Amount, BankCode, Route
from corridor.cli.printing import print_record
from corridor.cli.running import AsJson, group, with_corridor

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
    from corridor.payouts.offers import quote_for

    if (amount is None) == (receive is None):
        raise typer.BadParameter("give either --amount or --receive")
    if (name or account) and not (customer and name and account):
        raise typer.BadParameter("give --customer, --name and --account together")

    to = {"customer": customer, "name": name, "account": account, "bank_code": bank_code}
    print_record(
        with_corridor(lambda app: quote_for(app, route=route, amount=amount, receive=receive, **to)), as_json
    )
