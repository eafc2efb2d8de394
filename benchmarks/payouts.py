"""Whole `mxn` payouts from a backlog, against the most that their channels could send.

The sandbox and the worker are the real commands, in processes of their own on this machine.
"""

import argparse
import asyncio
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import uvloop
from sqlalchemy import text

import ledger
from corridor import logs, settings
from corridor.app import Corridor, open_corridor
from corridor.customers import create_customer
from corridor.payouts.creation import PayoutRequest, create_payout
from corridor.testnet import fund_customer

_CALLERS = 200
_PER_LEDGER = """
    select operation >> 32 as ledger, count(*) from stellar_payments where claim = 'movement' group by 1
"""


async def corridor(home: Path, *arguments: object) -> asyncio.subprocess.Process:
    variables = {name: value for name, value in os.environ.items() if not name.startswith("CORRIDOR_")}
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "corridor", *map(str, arguments), "--json"),
        env=variables | {"CORRIDOR_HOME": str(home), "CORRIDOR_LOG_LEVEL": "warning"},
        stdout=asyncio.subprocess.PIPE,
    )


async def create_backlog(app: Corridor, count: int) -> None:
    numbers = iter(range(count))

    async def caller() -> None:
        for number in numbers:
            details = {"name": f"Recipient {number}", "account": "723123456682660854"}
            await create_payout(
                app, PayoutRequest(customer="bench", route="mxn", amount="10", key=str(number), **details)
            )

    await create_customer(app, "bench")
    await fund_customer(app, "bench", str(11 * count))
    began = time.perf_counter()
    await asyncio.gather(*(caller() for _ in range(_CALLERS)))
    print(f"  created   {count / (time.perf_counter() - began):6.0f} a second")


async def report(app: Corridor, count: int, channels: int) -> None:
    async with app.database.connect() as connection:
        landed = dict((await connection.execute(text(_PER_LEDGER))).all())
        delivered = await connection.scalar(text("select count(*) from payouts where outcome = 'delivered'"))
        if delivered != count or sum(landed.values()) != count or await ledger.verify(connection):
            raise RuntimeError(f"the run was wrong: {delivered} of {count} delivered")
    # The first and last ledgers are only partly the run's. An empty one between them counts.
    full = [landed.get(sequence, 0) for sequence in range(min(landed) + 1, max(landed))]
    mean = statistics.mean(full)
    print(f"  landed    {mean:6.0f} a ledger  (from {min(full)} to {max(full)}, over {len(full)} ledgers)")
    print(f"  of limit  {mean / channels:6.0%}")


async def main(channels: int, ledgers: int) -> None:
    logs.configure("warning")
    print(f"\nWhole payouts: {channels * ledgers} through {channels} channels, 5 s ledgers")
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        sandbox = await corridor(home, "sandbox", "--ledger-seconds", 5, "--channels", channels)
        try:
            await sandbox.stdout.readline()
            async with open_corridor(settings.load(home, environment=False)) as app:
                await create_backlog(app, channels * ledgers)
                await (await corridor(home, "worker", "--until-idle")).communicate()
                await report(app, channels * ledgers, channels)
        finally:
            sandbox.terminate()
            await sandbox.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--channels", type=int, default=500)
    parser.add_argument("--ledgers", type=int, default=12, help="How many ledgers the backlog could fill.")
    uvloop.run(main(**vars(parser.parse_args())))
