"""`corridor customer`"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from corridor.cli.deciding import Reason, User, decide
from corridor.cli.printing import print_fields, print_json, print_page, print_table
from corridor.cli.running import AsJson, AssetCode, Limit, group, with_corridor
from corridor.cli.times import AsOf

if TYPE_CHECKING:
    from corridor.app import Corridor

commands = group("Customers, their balances and their limits.")

Amount = Annotated[str | None, typer.Option(metavar="AMOUNT")]


@commands.command()
def create(
    name: str,
    shard: Annotated[int | None, typer.Option(min=0, help="By default, the name picks one.")] = None,
    as_json: AsJson = False,
) -> None:
    """Create a customer. The name never changes."""
    from corridor.customers import create_customer, show_customer

    async def action(app: "Corridor") -> dict[str, Any]:
        return await show_customer(app, (await create_customer(app, name, shard=shard)).name)

    _print(with_corridor(action), as_json)


@commands.command()
def fund(name: str, amount: str, asset: AssetCode = None, as_json: AsJson = False) -> None:
    """On a test network, make a real deposit and wait until it is credited."""
    from corridor.customers import show_customer
    from corridor.testnet import fund_customer

    async def action(app: "Corridor") -> dict[str, Any]:
        transaction = await fund_customer(app, name, amount, asset)
        return await show_customer(app, name) | {"transaction": transaction}

    _print(with_corridor(action), as_json)


@commands.command()
def show(name: str, as_of: AsOf = None, as_json: AsJson = False) -> None:
    """Show a customer's balances and limits, and where they deposit."""
    from corridor.customers import show_customer

    _print(with_corridor(lambda app: show_customer(app, name, at=as_of)), as_json)


@commands.command("list")
def list_(limit: Limit = 1000, as_json: AsJson = False) -> None:
    """List customers by name."""
    from corridor.customers import list_customers

    print_page(
        with_corridor(lambda app: list_customers(app, limit=limit)), as_json, ["name", "frozen", "created_at"]
    )


@commands.command()
def freeze(name: str, reason: Reason, user: User = None, as_json: AsJson = False) -> None:
    """Refuse a customer's new payouts, transfers and withdrawals."""
    from corridor.screening.actions import Freeze

    decide(Freeze(customer=name), user, reason, as_json)


@commands.command()
def unfreeze(name: str, reason: Reason, user: User = None, as_json: AsJson = False) -> None:
    """Let a frozen customer send again."""
    from corridor.screening.actions import Unfreeze

    decide(Unfreeze(customer=name), user, reason, as_json)


@commands.command()
def limit(
    name: str,
    reason: Reason,
    per_payout: Amount = None,
    per_day: Amount = None,
    approval_above: Amount = None,
    asset: AssetCode = None,
    user: User = None,
    as_json: AsJson = False,
) -> None:
    """Change a customer's own limits. One that is left out stays; `default` gives it corridor.toml's."""
    from corridor.screening.actions import SetLimits

    typed = {"per_payout": per_payout, "per_day": per_day, "approval_above": approval_above}
    keep = [each for each, amount in typed.items() if amount is None]
    if len(keep) == len(typed):
        raise typer.BadParameter("give --per-payout, --per-day or --approval-above")
    amounts = {each: None if amount == "default" else amount for each, amount in typed.items()}
    decide(SetLimits(customer=name, asset=asset, keep=keep, **amounts), user, reason, as_json)


def _print(customer: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(customer)
        return
    deposit = customer["deposit"] or {}
    print_fields(
        {
            "name": customer["name"],
            "shard": customer.get("shard"),
            "frozen": "yes" if customer["frozen"] else None,
            "deposit to": deposit.get("address"),
            "or to": f"{deposit['account']} with id memo {deposit['memo']}" if deposit else None,
            "transaction": customer.get("transaction"),
        }
    )
    print()
    print_table(customer["balances"], ["asset", "available", "hold"])
    names = ["per_payout", "per_day", "approval_above"]
    if limits := [each for each in customer["limits"] if any(each[name] for name in names)]:
        print()
        print_table(limits, ["asset", *names, "sent_today"])
