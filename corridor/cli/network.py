"""`corridor pause`, `corridor resume`, `corridor channel` and `corridor network`"""

from typing import Annotated

import typer

from corridor.cli.deciding import Reason, User, decide
from corridor.cli.printing import print_list
from corridor.cli.running import AsJson, Shard, group, with_corridor

commands = group()
channels = group("The accounts that lend payments their sequence numbers and pay their fees.")
network = group("Our record of Stellar's history.")

Route = Annotated[str | None, typer.Option(help="Only this route, instead of all sending.")]

_PAUSE = ["route", "paused_at", "reason"]
_CHANNEL = ["number", "account", "status", "in_use", "xlm"]


@commands.command()
def pause(reason: Reason, route: Route = None, user: User = None, as_json: AsJson = False) -> None:
    """Sign no more payments. What is already in flight may still land."""
    from corridor.operators.pausing import Pause

    decide(Pause(route=route), user, reason, as_json, paused=_PAUSE)


@commands.command()
def resume(reason: Reason, route: Route = None, user: User = None, as_json: AsJson = False) -> None:
    """Lift a pause."""
    from corridor.operators.pausing import Resume

    decide(Resume(route=route), user, reason, as_json, paused=_PAUSE)


@channels.command("list")
def list_(shard: Shard = 0, as_json: AsJson = False) -> None:
    """List them, each with its XLM as last seen."""
    from corridor.treasury.views import list_channels

    print_list(with_corridor(list_channels, shard), as_json, _CHANNEL)


@channels.command("set")
def set_(count: int, reason: Reason, user: User = None, shard: Shard = 0, as_json: AsJson = False) -> None:
    """Create or retire channels until there are this many."""
    from corridor.treasury.upkeep import SetChannels

    decide(SetChannels(count=count, on_shard=shard), user, reason, as_json, channels=_CHANNEL)


@channels.command()
def top_up(reason: Reason, user: User = None, shard: Shard = 0, as_json: AsJson = False) -> None:
    """Look at every channel now, and fill those that are low. Workers also do so as needed."""
    from corridor.treasury.upkeep import TopUpChannels

    decide(TopUpChannels(on_shard=shard), user, reason, as_json, channels=_CHANNEL)


@network.command()
def repair(
    reason: Reason,
    archive: Annotated[
        str | None, typer.Option(metavar="URL", help="A Horizon that has the missing history.")
    ] = None,
    user: User = None,
    shard: Shard = 0,
    as_json: AsJson = False,
) -> None:
    """Go on after a gap in Horizon's history, or the reset of a test network."""
    from corridor.treasury.upkeep import RepairNetwork

    decide(RepairNetwork(archive=archive, on_shard=shard), user, reason, as_json)
