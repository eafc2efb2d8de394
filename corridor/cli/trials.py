"""The commands that use the sandbox: demo, dev, sandbox, smoke."""

import os
from typing import Annotated, Any

import typer

from corridor.cli.printing import print_fields, print_json, print_table
from corridor.cli.reconcile import print_report
from corridor.cli.running import AsJson, group, run, stop_on_signal
from corridor.cli.serve import Port

commands = group()

LedgerSeconds = Annotated[float, typer.Option(min=0.01, max=20, help="Stellar's own take about 5.")]
Shards = Annotated[int, typer.Option(min=1, max=16, help="A home that has more keeps them.")]


@commands.command()
def demo(as_json: AsJson = False) -> None:
    """Run sample payouts in a throwaway home."""
    from corridor import logs
    from corridor.sandbox.demo import run_demo

    logs.configure("error")
    _conclude(run(run_demo((lambda _: None) if as_json else _print_payout)), as_json)


@commands.command()
def smoke(as_json: AsJson = False) -> None:
    """Run three payouts on Stellar's testnet, or at CORRIDOR_HORIZON_URL, with throwaway accounts."""
    from corridor import logs
    from corridor.sandbox.demo import run_smoke
    from corridor.settings import TESTNET_HORIZON

    logs.configure("error")
    horizon_url = os.environ.get("CORRIDOR_HORIZON_URL") or TESTNET_HORIZON
    _conclude(run(run_smoke(horizon_url, (lambda _: None) if as_json else _print_payout)), as_json)


@commands.command()
def sandbox(
    ledger_seconds: LedgerSeconds = 1,
    channels: Annotated[int, typer.Option(min=1, max=1500, help="Each sends one payment a ledger.")] = 16,
    anchors_only: Annotated[
        bool,
        typer.Option("--anchors-only", help="Use Stellar's testnet, or the network at CORRIDOR_HORIZON_URL."),
    ] = False,
    shards: Shards = 1,
    dialect: Annotated[
        str, typer.Option(help="Have the anchors act like polaris, anchor_platform or cowrie.")
    ] = "plain",
    as_json: AsJson = False,
) -> None:
    """Serve a stand-in for Stellar and its anchors. Sets up the home if it is new."""
    from corridor import logs, settings
    from corridor.sandbox.home import anchors_home, sandbox_home

    async def serve() -> None:
        logs.configure("info")
        home = settings.home_folder()
        async with (
            anchors_home(
                home, settings.trial_horizon(home), channels=channels, shards=shards, dialect=dialect
            )
            if anchors_only
            else sandbox_home(
                home, ledger_seconds=ledger_seconds, channels=channels, shards=shards, dialect=dialect
            )
        ) as (served, app):
            stop = stop_on_signal()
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
def dev(
    port: Port = 8000, ledger_seconds: LedgerSeconds = 0.5, shards: Shards = 1, as_json: AsJson = False
) -> None:
    """Run the sandbox, a worker, the API and the console in one. Sets up the home if it is new."""
    from corridor import logs, settings
    from corridor.sandbox.dev import developing

    async def serve() -> None:
        logs.configure("warning")
        async with developing(
            settings.home_folder(), port=port, ledger_seconds=ledger_seconds, shards=shards
        ) as ready:
            stop = stop_on_signal()
            if as_json:
                print_json(ready)
            else:
                print_fields(ready)
                print("\nCorridor is ready. The sign-in link works once; Ctrl-C stops it.", flush=True)
            await stop.wait()

    run(serve())


def _conclude(report: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(report)
    else:
        print_report(report["reconciliation"])
        print(
            "\n".join(report["findings"])
            or "The books verify, and treasury and escrow equal Stellar to the last digit."
        )
    raise typer.Exit(1 if report["findings"] else 0)


def _print_payout(payout: dict[str, Any]) -> None:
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
        if "link" in each:
            say(f"    {each['link']}")
    say()
    rows = [
        {"usdc": name, "before": amount, "after": payout["after"][name]}
        for name, amount in payout["before"].items()
    ]
    print_table(rows, ["usdc", "before", "after"], indent="  ")
    print(flush=True)
