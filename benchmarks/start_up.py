"""How long two commands take from start to exit, each beside the least that Python could do for it."""

import asyncio
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import uvloop

from benchmarks.figures import report
from benchmarks.network import corridor, running
from corridor import logs, settings
from corridor.app import open_corridor
from corridor.customers import create_customer
from corridor.payouts.creation import PayoutRequest, create_payout
from corridor.testnet import fund_customer

ROUNDS = 15
_QUERY = "import sqlalchemy, sys; sqlalchemy.create_engine(sys.argv[1]).connect().exec_driver_sql('select 1')"


def compare(title: str, home: Path, ours: list[str], theirs: list[str]) -> None:
    def milliseconds(arguments: list[str]) -> float:
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, *arguments], env={"CORRIDOR_HOME": str(home)}, capture_output=True, check=True
        )
        return 1000 * (time.perf_counter() - began)

    rounds = [
        (milliseconds(["-m", "corridor", *ours]), milliseconds(["-c", *theirs])) for _ in range(ROUNDS + 1)
    ][1:]
    report(title, ("Corridor", "bare"), rounds, "ms")


async def main(home: Path) -> None:
    logs.configure("warning")
    async with running(await corridor(home, "sandbox")) as sandbox:
        await sandbox.stdout.readline()
        async with open_corridor(settings.load(home, environment=False)) as app:
            await create_customer(app, "bench")
            await fund_customer(app, "bench", "100")
            to = {"name": "Any Recipient", "account": "723123456682660854"}
            payout = await create_payout(
                app, PayoutRequest(customer="bench", route="mxn", amount="10", key="k", **to)
            )
            await app.engine.run(payout)
            url = app.database.url.render_as_string(hide_password=False)
            await asyncio.to_thread(compare, "corridor --help", home, ["--help"], ["import typer"])
            await asyncio.to_thread(
                compare, "corridor payout show", home, ["payout", "show", payout], [_QUERY, url]
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        uvloop.run(main(Path(folder)))
