"""The database role that Corridor runs as."""

from typing import Annotated

import typer

from corridor.cli.printing import print_json, print_table
from corridor.cli.running import AsJson, group, with_corridor

commands = group()


@commands.command()
def grant(
    role: Annotated[str, typer.Argument(help="A role that exists on every shard's server.")],
    as_json: AsJson = False,
) -> None:
    """Give a database role what running Corridor takes, and no more. Run it as the owner, after migrate."""
    from corridor import roles

    granted = with_corridor(lambda app: roles.grant(app, role))
    if as_json:
        print_json({"role": role, "tables": granted})
    else:
        print_table([{"table": name, "may": may} for name, may in granted.items()], ["table", "may"])
