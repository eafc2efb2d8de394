"""What every command shares: its event loop, its open Corridor, and how a refusal reaches the user."""

import gc
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

if TYPE_CHECKING:
    import asyncio

    from corridor.app import Corridor
    from corridor.settings import Settings

Result = TypeVar("Result")

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Id = Annotated[str, typer.Argument(metavar="ID")]
Limit = Annotated[int, typer.Option(min=1, max=1_000_000)]
Key = Annotated[str, typer.Option(help="Idempotency key: the same one never pays twice.")]
Shard = Annotated[int, typer.Option(min=0, help="Where there are several.")]
AssetCode = Annotated[str | None, typer.Option(help="Its code, if there are several.")]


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


def with_corridor(action: Callable[["Corridor"], Awaitable[Result]], shard: int | None = None) -> Result:
    """`shard` is for an action about one shard's own accounts. Any other finds its shard by itself."""
    from corridor.app import open_corridor

    async def opened() -> Result:
        async with open_corridor(load_settings()) as app:
            return await action(app if shard is None else app.shards.numbered(shard))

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

    if not gc.isenabled():
        gc.freeze()
        gc.enable()
    try:
        return uvloop.run(until_terminated())
    except asyncio.CancelledError:
        raise typer.Exit(128 + signal.SIGTERM) from None
    except Exception as error:
        from corridor.explaining import explain

        cause = explain(error)
        if cause is None:
            raise
        typer.echo(f"error: {cause}", err=True)
        raise typer.Exit(1) from None


def stop_on_signal() -> "asyncio.Event":
    import asyncio
    import signal

    stop = asyncio.Event()
    for each in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(each, stop.set)
    return stop
