"""`corridor customer`"""

from typing import TYPE_CHECKING, Any

from corridor.cli.printing import print_fields, print_json, print_table
from corridor.cli.running import AsJson, AssetCode, group, with_corridor
from corridor.cli.times import AsOf

if TYPE_CHECKING:
    from corridor.app import Corridor
    from corridor.customers import Customer

commands = group("Customers and their balances.")


@commands.command()
def create(name: str, as_json: AsJson = False) -> None:
    """Create a customer. The name never changes."""
    from corridor.customers import create_customer

    async def action(app: "Corridor") -> dict[str, Any]:
        return await _describe(app, await create_customer(app, name))

    _print(with_corridor(action), as_json)


@commands.command()
def fund(
    name: str,
    amount: str,
    asset: AssetCode = None,
    as_json: AsJson = False,
) -> None:
    """On a test network, make a real deposit and wait until it is credited."""
    from corridor.customers import get_customer
    from corridor.testnet import fund_customer

    async def action(app: "Corridor") -> dict[str, Any]:
        transaction = await fund_customer(app, name, amount, asset)
        return await _describe(app, await get_customer(app, name)) | {"transaction": transaction}

    _print(with_corridor(action), as_json)


@commands.command()
def show(name: str, as_of: AsOf = None, as_json: AsJson = False) -> None:
    """Show a customer's balances, and where they deposit."""
    from corridor.customers import get_customer

    async def action(app: "Corridor") -> dict[str, Any]:
        return await _describe(app, await get_customer(app, name, at=as_of))

    _print(with_corridor(action), as_json)


async def _describe(app: "Corridor", customer: "Customer") -> dict[str, Any]:
    from corridor.customers import deposit_instructions
    from ledger import format_amount

    return {
        "name": customer.name,
        "deposit": await deposit_instructions(app, customer),
        "balances": [
            {
                "asset": each.asset.code,
                "issuer": each.asset.issuer,
                "available": format_amount(each.available),
                "hold": format_amount(each.hold),
            }
            for each in customer.balances
        ],
    }


def _print(customer: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(customer)
        return
    deposit = customer["deposit"] or {}
    print_fields(
        {
            "name": customer["name"],
            "deposit to": deposit.get("address"),
            "or to": f"{deposit['account']} with id memo {deposit['memo']}" if deposit else None,
            "transaction": customer.get("transaction"),
        }
    )
    print()
    print_table(customer["balances"], ["asset", "available", "hold"])
