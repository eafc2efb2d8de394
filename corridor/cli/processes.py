"""The commands that are processes in their own right: demo, sandbox, worker, migrate."""

import signal
from typing import TYPE_CHECKING, Annotated, Any

import typer

from corridor.cli.printing import print_fields, print_json, print_table
from corridor.cli.running import AsJson, group, load_settings, run, with_corridor

if TYPE_CHECKING:
    import asyncio

    from corridor.app import Corridor

commands = group()


@commands.command()
def demo(as_json: AsJson = False) -> None:
    """Run sample payouts in a throwaway home."""
    from corridor import logs
    from corridor.sandbox.demo import run_demo

    logs.configure("error")
    report = run(run_demo((lambda _: None) if as_json else _print_demo_payout))
    if as_json:
        print_json(report)
    else:
        print(
            "\n".join(report["findings"])
            or "The books verify, and treasury and escrow equal Stellar to the last digit."
        )
    raise typer.Exit(1 if report["findings"] else 0)


@commands.command()
def sandbox(
    ledger_seconds: Annotated[float, typer.Option(min=0.01, max=20, help="Stellar's own take about 5.")] = 1,
    channels: Annotated[int, typer.Option(min=1, max=1500, help="Each sends one payment a ledger.")] = 16,
    as_json: AsJson = False,
) -> None:
    """Serve a stand-in for Stellar and two anchors. Sets up the home if it is new."""
    from corridor import logs
    from corridor.sandbox.home import sandbox_home
    from corridor.settings import home_folder

    async def serve() -> None:
        logs.configure("info")
        async with sandbox_home(home_folder(), ledger_seconds=ledger_seconds, channels=channels) as (
            served,
            app,
        ):
            stop = _stop_on_signal()
            ready = {
                "horizon_url": served.horizon_url,
                "network_passphrase": served.network_passphrase,
                "treasury": app.rails.bridge.treasury,
                "escrow": app.rails.bridge.escrow,
                "home": str(app.settings.home),
            }
            if as_json:
                print_json(ready)
            else:
                print_fields(ready)
                print("\nThe sandbox is ready. Run `corridor worker` beside it; Ctrl-C stops it.", flush=True)
            await stop.wait()

    run(serve())


@commands.command()
def worker(
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Stop once every payout has ended or waits for a person.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run payouts and credit deposits. Run as many as you like; SIGTERM drains one."""
    from corridor.worker import work

    async def action(app: "Corridor") -> str:
        stop = _stop_on_signal()
        await work(app, until_idle=until_idle, stop=stop)
        return "drained" if stop.is_set() else "idle"

    stopped = with_corridor(action)
    if as_json:
        print_json({"stopped": stopped})


@commands.command()
def migrate(as_json: AsJson = False) -> None:
    """Create the database's schema, or upgrade it to this version's."""
    from corridor.app import open_database
    from corridor.database import schema

    async def upgrade() -> str | None:
        async with open_database(load_settings()) as database:
            return await schema.migrate(database)

    before = run(upgrade())
    if as_json:
        print_json({"from": before, "to": schema.REVISION})
    else:
        print(f"The schema is {'already' if before == schema.REVISION else 'now'} at {schema.REVISION}.")


def _stop_on_signal() -> "asyncio.Event":
    import asyncio

    stop = asyncio.Event()
    for each in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(each, stop.set)
    return stop


def _print_demo_payout(payout: dict[str, Any]) -> None:
    from rich.console import Console
    from rich.text import Text

    colours = {"completed": "green", "compensated": "yellow", "failed": "red", "manual_review": "magenta"}

    def status(of: dict[str, Any]) -> Text:
        return Text(of["status"], colours.get(of["status"], ""))

    say = Console(markup=False, highlight=False, soft_wrap=True).print
    say(payout["title"], style="bold")
    say(f"  {payout['amount']} {payout['asset']} by {payout['route']}, fee {payout['fee']}:", status(payout))
    if payout["delivered_amount"]:
        say(f"  The recipient got {payout['delivered_amount']} {payout['currency']}.")
    if payout["reason"]:
        say(f"  Reason: {payout['reason']}")
    say()
    for step in payout["steps"]:
        say(f"  {step['name']:17}", status(step))
    say("  entries:", ", ".join(each["kind"] for each in payout["entries"]))
    for each in payout["transactions"]:
        say(f"\n  {each['kind']}, in Stellar ledger {each['ledger']}")
        say(f"    transaction {each['hash']}\n    memo   {each['memo']}", style="dim")
    say()
    rows = [
        {"usdc": name, "before": amount, "after": payout["after"][name]}
        for name, amount in payout["before"].items()
    ]
    print_table(rows, ["usdc", "before", "after"], indent="  ")
    print(flush=True)
