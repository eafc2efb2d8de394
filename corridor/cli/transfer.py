"""`corridor transfer` and `corridor shard`"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from corridor.cli.deciding import Reason, User, credentials, decide, requester
from corridor.cli.printing import TRAIL, print_list, print_page, print_record
from corridor.cli.running import AsJson, AssetCode, Id, Key, Limit, group, with_corridor

if TYPE_CHECKING:
    from corridor.app import Corridor

commands = group("Transfers between customers.")
shards = group("The shards, and what they owe each other.")


@commands.command()
def create(
    source: Annotated[str, typer.Option("--from", help="Whose balance pays.")],
    destination: Annotated[str, typer.Option("--to", help="Another customer, on any shard.")],
    amount: Annotated[str, typer.Option(help="There is no fee.")],
    key: Key,
    asset: AssetCode = None,
    user: User = None,
    as_json: AsJson = False,
) -> None:
    """Create a transfer, which a worker then runs. One that needs approval needs --user."""
    from corridor.transfers.creation import TransferRequest, create_transfer
    from corridor.transfers.views import get_transfer

    request, who = TransferRequest(source, destination, amount, key, asset), credentials(user)

    async def action(app: "Corridor") -> dict[str, Any]:
        return await get_transfer(
            app, await create_transfer(app, request, requester=await requester(app, who))
        )

    print_record(with_corridor(action), as_json, **TRAIL)


@commands.command()
def show(transfer_id: Id, as_json: AsJson = False) -> None:
    """Show a transfer with its state, steps and entries."""
    from corridor.transfers.views import get_transfer

    print_record(with_corridor(lambda app: get_transfer(app, transfer_id)), as_json, **TRAIL)


@commands.command("list")
def list_(
    source: Annotated[str | None, typer.Option("--from")] = None,
    destination: Annotated[str | None, typer.Option("--to")] = None,
    limit: Limit = 100,
    as_json: AsJson = False,
) -> None:
    """List transfers, newest first."""
    from corridor.transfers.views import list_transfers

    page = with_corridor(lambda app: list_transfers(app, source=source, destination=destination, limit=limit))
    print_page(page, as_json, ["id", "key", "from", "to", "amount", "state", "created_at"])


@commands.command()
def recredit(transfer_id: Id, reason: Reason, user: User = None, as_json: AsJson = False) -> None:
    """Put back what a restore has lost: a credit, or a debit whose key was used again. Never twice."""
    from corridor.transfers.mending import Recredit

    decide(Recredit(transfer=transfer_id), user, reason, as_json, **TRAIL)


@shards.command("list")
def list_shards(as_json: AsJson = False) -> None:
    """List the shards, each with what the others owe it on the whole."""
    from corridor.transfers import settling

    print_list(with_corridor(settling.list_shards), as_json, ["shard", "reachable", "asset", "net"])


@shards.command()
def settle(reason: Reason = "settling the net", user: User = None, as_json: AsJson = False) -> None:
    """Have workers pay the net between the shards' treasuries, on Stellar."""
    from corridor.transfers.settling import Settle

    decide(Settle(), user, reason, as_json, moves=["id", "status", "asset", "amount", "to"])
