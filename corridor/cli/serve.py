"""`corridor serve`"""

from typing import TYPE_CHECKING, Annotated

import typer

from corridor.cli.printing import print_json
from corridor.cli.running import AsJson, group, stop_on_signal, with_corridor

if TYPE_CHECKING:
    from corridor.app import Corridor

commands = group()

Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")]


@commands.command()
def serve(
    port: Port = 8000,
    host: Annotated[str, typer.Option(help="Any other than this lets other machines in.")] = "127.0.0.1",
    as_json: AsJson = False,
) -> None:
    """Serve the API, and the console at /. It runs no sagas. SIGTERM lets the requests under way finish."""
    from corridor.api.service import make_service
    from corridor.api.serving import serving

    async def action(app: "Corridor") -> None:
        stop = stop_on_signal()
        async with serving(make_service(app), host=host, port=port) as url:
            if as_json:
                print_json({"url": url})
            else:
                print(f"Serving the console and the API at {url}", flush=True)
            await stop.wait()

    with_corridor(action)
