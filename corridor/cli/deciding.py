"""What the commands that take a person's decision share: signing in, the reason, and the proposal."""

import os
import sys
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from corridor.cli.printing import print_json, print_record
from corridor.cli.running import with_corridor

if TYPE_CHECKING:
    from corridor.app import Corridor
    from corridor.operators.decisions import Action
    from corridor.operators.people import Credentials, Vouched

User = Annotated[
    str | None,
    typer.Option(
        envvar="CORRIDOR_USER", help="Who you are. The password is asked for, or CORRIDOR_PASSWORD."
    ),
]
Reason = Annotated[str, typer.Option(help="Why. It goes into the audit log.")]


def credentials(user: str | None) -> "Credentials | None":
    from corridor.operators.people import Credentials

    return Credentials(user, password("CORRIDOR_PASSWORD", f"Password of {user}")) if user else None


async def requester(app: "Corridor", who: "Credentials | None") -> "Vouched | None":
    """Of a payout, a file or a transfer. Nobody need sign in, unless it turns out to need a second person."""
    from corridor.operators.copies import spread_users
    from corridor.operators.people import Role, Vouched, sign_in

    if who is None:
        return None
    await spread_users(app)
    return Vouched(await sign_in(app.shards.any_from(app).database, who, Role.OPERATOR), "command line")


def password(variable: str, prompt: str, *, twice: bool = False) -> str:
    """Never an option, which others on the machine could read."""
    if given := os.environ.get(variable):
        return given
    if not sys.stdin.isatty():
        raise typer.BadParameter(f"there is no terminal to ask for a password on: set {variable}")
    return str(typer.prompt(prompt, hide_input=True, confirmation_prompt=twice, err=True))


def decide(
    action: "Action | Callable[[Corridor], Awaitable[Action]]",
    user: str | None,
    reason: str,
    as_json: bool,
    **tables: Sequence[str],
) -> None:
    from corridor.operators import decisions

    who = credentials(user)

    async def decided(app: "Corridor") -> dict[str, Any]:
        return await decisions.decide(app, who, await action(app) if callable(action) else action, reason)

    report(with_corridor(decided), as_json, **tables)


def report(result: dict[str, Any], as_json: bool, **tables: Sequence[str]) -> None:
    print_result(result, as_json, **tables)
    raise typer.Exit(1 if result.get("refused") else 0)


def print_result(result: dict[str, Any], as_json: bool, **tables: Sequence[str]) -> None:
    if as_json:
        print_json(result)
    elif result["proposal"]:
        print_record(result, as_json)
        print(
            f"\nNothing is done until a second person runs `corridor proposal approve {result['proposal']}`."
        )
    elif "resolved" in result:
        print(f"{len(result['resolved'])} resolved, for workers to finish; {len(result['refused'])} refused.")
    else:
        print_record(result, as_json, **tables)
    for saga_id, cause in result.get("refused", {}).items():
        typer.echo(f"error: {saga_id}: {cause}", err=True)
