"""`corridor approval` and `corridor deny`"""

from typing import Annotated

import typer

from corridor.cli.deciding import Reason, User, decide
from corridor.cli.payout import BankCode
from corridor.cli.printing import print_page
from corridor.cli.running import AsJson, Id, Limit, group, with_corridor

approvals = group("Payouts and transfers that wait for a second person.")
deny_list = group("Names and accounts that are never paid.")

Ids = Annotated[list[str], typer.Argument(metavar="ID...")]


@approvals.command("list")
def waiting(limit: Limit = 100, as_json: AsJson = False) -> None:
    """List them, oldest first."""
    from corridor.screening.approvals import list_waiting

    page = with_corridor(lambda app: list_waiting(app, limit=limit))
    print_page(page, as_json, ["id", "kind", "customer", "amount", "asset", "requester", "cause"])


@approvals.command()
def approve(ids: Ids, reason: Reason, user: User = None, as_json: AsJson = False) -> None:
    """Let them go. Whoever asked for one cannot approve it."""
    from corridor.screening.approvals import Approve

    decide(Approve(ids=ids), user, reason, as_json)


@approvals.command()
def reject(ids: Ids, reason: Reason, user: User = None, as_json: AsJson = False) -> None:
    """Refuse them. A worker releases what was held."""
    from corridor.screening.approvals import Reject

    decide(Reject(ids=ids), user, reason, as_json)


@deny_list.command()
def add(
    reason: Reason,
    name: Annotated[str | None, typer.Option(help="A recipient's or a sender's.")] = None,
    account: Annotated[str | None, typer.Option(help="Instead of --name.")] = None,
    route: Annotated[str | None, typer.Option(help="One that pays such accounts.")] = None,
    bank_code: BankCode = None,
    user: User = None,
    as_json: AsJson = False,
) -> None:
    """Refuse every new payout with this name or account, on any route."""
    from corridor.screening.actions import Deny

    decide(Deny(name=name, route=route, account=account, bank_code=bank_code), user, reason, as_json)


@deny_list.command()
def remove(
    entry: Id,
    reason: Reason,
    user: User = None,
    as_json: AsJson = False,
) -> None:
    """Take an entry off the list."""
    from corridor.screening.actions import Allow

    decide(Allow(id=entry), user, reason, as_json)


@deny_list.command("list")
def denied(limit: Limit = 1000, as_json: AsJson = False) -> None:
    """List the entries. `corridor audit` has the reason for each."""
    from corridor.screening.actions import list_denied

    page = with_corridor(lambda app: list_denied(app, limit=limit))
    print_page(page, as_json, ["id", "kind", "value", "created_at"])
