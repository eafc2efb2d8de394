"""`corridor key`"""

from typing import Annotated

import typer

from corridor.cli.deciding import Reason, User, decide
from corridor.cli.printing import print_list
from corridor.cli.running import AsJson, group, with_corridor

commands = group("Keys to the HTTP API.")


@commands.command()
def create(
    name: str,
    scope: Annotated[
        list[str] | None,
        typer.Option(
            help="Such as payouts:write, or read, or all. By default, all but the operators' writes."
        ),
    ] = None,
    reason: Reason = "a new key",
    user: User = None,
    as_json: AsJson = False,
) -> None:
    """Make a key, for `Authorization: Bearer`. It is shown this once."""
    from corridor.api.keys import CreateKey

    decide(CreateKey(name=name, scopes=scope or ()), user, reason, as_json)


@commands.command()
def revoke(name: str, reason: Reason = "revoked", user: User = None, as_json: AsJson = False) -> None:
    """Stop a key from working, at once."""
    from corridor.api.keys import RevokeKey

    decide(RevokeKey(name=name), user, reason, as_json)


@commands.command("list")
def list_(as_json: AsJson = False) -> None:
    """List the keys, without their secrets."""
    from corridor.api.keys import list_keys

    print_list(
        with_corridor(list_keys), as_json, ["name", "hint", "person", "created_at", "revoked_at", "scopes"]
    )
