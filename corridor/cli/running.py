"""What every command shares: its event loop, its open Corridor, and how a refusal reaches the user."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

if TYPE_CHECKING:
    from corridor.app import Corridor
    from corridor.settings import Settings

Result = TypeVar("Result")

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def group(summary: str | None = None) -> typer.Typer:
    # Typer's own tracebacks would print local variables, secrets among them.
    return typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


def load_settings() -> "Settings":
    from corridor import logs, settings

    loaded = settings.load()
    logs.configure(loaded.log_level)
    return loaded


def with_corridor(action: Callable[["Corridor"], Awaitable[Result]]) -> Result:
    from corridor.app import open_corridor

    async def opened() -> Result:
        async with open_corridor(load_settings()) as app:
            return await action(app)

    return run(opened())


def run(command: Coroutine[Any, Any, Result]) -> Result:
    """Run to the end. A failure that is not a bug becomes one line on stderr, and exit status 1."""
    import asyncio
    import signal

    import uvloop

    async def until_terminated() -> Result:
        # Unwind, so that the private server is stopped and a throwaway home is removed.
        if task := asyncio.current_task():
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        return await command

    try:
        return uvloop.run(until_terminated())
    except asyncio.CancelledError:
        raise typer.Exit(128 + signal.SIGTERM) from None
    except Exception as error:
        cause = _explain(error)
        if cause is None:
            raise
        typer.echo(f"error: {' '.join(cause.split())}", err=True)
        raise typer.Exit(1) from None


def _explain(error: BaseException) -> str | None:
    from sqlalchemy.exc import DBAPIError, OperationalError

    from anchors import AnchorError
    from bridge import BridgeError
    from corridor.errors import CorridorError
    from ledger import LedgerError

    match error:
        case BaseExceptionGroup():
            return _explain(error.exceptions[0])
        case CorridorError() | LedgerError() | BridgeError() | AnchorError():
            return str(error)
        case BrokenPipeError():
            return None  # As after `| head`. Typer ends quietly.
        case OSError(filename=str(filename)):
            return f"{filename}: {error.strerror}"
        case DBAPIError():
            problem = "cannot be reached" if isinstance(error, OperationalError) else "refused"
            return f"the database {problem}: {str(error.orig).splitlines()[0]}"
    return None
