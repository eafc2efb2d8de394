"""`corridor payout`"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from corridor.cli.printing import print_fields, print_json, print_table
from corridor.cli.running import AsJson, group, with_corridor

if TYPE_CHECKING:
    from corridor.app import Corridor

commands = group("Create payouts and follow them.")


@commands.command()
def create(
    customer: Annotated[str, typer.Option(help="Whose balance pays.")],
    route: Annotated[str, typer.Option(help="A route in corridor.toml.")],
    amount: Annotated[str, typer.Option(help="What is sent on Stellar. The fee comes on top.")],
    key: Annotated[str, typer.Option(help="Idempotency key: the same one never pays twice.")],
    name: Annotated[str, typer.Option(help="The recipient's name.")],
    account: Annotated[str, typer.Option(help="The recipient's CLABE or NUBAN.")],
    bank_code: Annotated[str | None, typer.Option(help="The recipient's bank, for a NUBAN.")] = None,
    as_json: AsJson = False,
) -> None:
    """Hold the funds and create a payout, which a worker then runs."""
    from corridor.payouts.creation import PayoutRequest, create_payout
    from corridor.payouts.views import get_payout

    request = PayoutRequest(
        customer=customer,
        route=route,
        amount=amount,
        key=key,
        name=name,
        account=account,
        bank_code=bank_code,
    )

    async def action(app: "Corridor") -> dict[str, Any]:
        return await get_payout(app, await create_payout(app, request))

    _print(with_corridor(action), as_json)


@commands.command()
def show(payout_id: Annotated[str, typer.Argument(metavar="ID")], as_json: AsJson = False) -> None:
    """Show a payout with its steps, Stellar transactions and entries."""
    from corridor.payouts.views import get_payout

    _print(with_corridor(lambda app: get_payout(app, payout_id)), as_json)


@commands.command("list")
def list_(
    status: Annotated[str | None, typer.Option(help="Only this status, such as manual_review.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000)] = 100,
    as_json: AsJson = False,
) -> None:
    """List payouts, newest first."""
    from corridor.payouts.views import list_payouts
    from corridor.saga import Status

    if status is not None and status not in list(Status):
        raise typer.BadParameter(f"it must be one of {', '.join(Status)}", param_hint="--status")
    payouts = with_corridor(
        lambda app: list_payouts(app, status=Status(status) if status else None, limit=limit)
    )
    if as_json:
        print_json(payouts)
    else:
        print_table(payouts, ["id", "key", "customer", "route", "amount", "status", "outcome", "created_at"])


def _print(payout: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(payout)
        return
    tables = {
        "steps": ["name", "status"],
        "transactions": ["kind", "amount", "hash"],
        "entries": ["kind", "happened_at", "debits", "credits"],
    }
    print_fields({name: value for name, value in payout.items() if name not in tables})
    for name, columns in tables.items():
        if payout[name]:
            print(f"\n{name}")
            print_table(payout[name], columns, indent="  ")
