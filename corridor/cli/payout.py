"""`corridor payout`"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from corridor.cli.printing import TRAIL, print_list, print_record
from corridor.cli.running import AsJson, Limit, group, with_corridor

if TYPE_CHECKING:
    from corridor.app import Corridor

commands = group("Create payouts and follow them.")

_NOT_CANCELLED = {
    "too_late": "too late: the anchor was already funded, so the payout goes on",
    "pending": "it is not known yet whether that came in time; a worker will see the request through",
}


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

    print_record(with_corridor(action), as_json, **TRAIL)


@commands.command()
def show(payout_id: Annotated[str, typer.Argument(metavar="ID")], as_json: AsJson = False) -> None:
    """Show a payout with its steps, Stellar transactions and entries."""
    from corridor.payouts.views import get_payout

    print_record(with_corridor(lambda app: get_payout(app, payout_id)), as_json, **TRAIL)


@commands.command("list")
def list_(
    status: Annotated[str | None, typer.Option(help="Only this status, such as manual_review.")] = None,
    limit: Limit = 100,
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
    print_list(
        payouts, as_json, ["id", "key", "customer", "route", "amount", "status", "outcome", "created_at"]
    )


@commands.command()
def cancel(
    payout_id: Annotated[str, typer.Argument(metavar="ID")],
    wait: Annotated[float, typer.Option(min=0, max=3600, help="Seconds to wait for the answer.")] = 60,
    as_json: AsJson = False,
) -> None:
    """Stop a payout whose anchor is not funded yet. Exits 1 unless it is known to be stopped."""
    from corridor.payouts.cancelling import cancel_payout

    payout = with_corridor(lambda app: cancel_payout(app, payout_id, wait_seconds=wait))
    print_record(payout, as_json, **TRAIL)
    if payout["cancellation"] != "cancelled":
        typer.echo(f"error: {_NOT_CANCELLED[payout['cancellation']]}", err=True)
        raise typer.Exit(1)
