"""`corridor payout import` on a file of 10,000 rows and one of 100,000, each in a new home.

A time is that of the whole command, which checks every row and creates its payout. No worker runs.
"""

import argparse
import asyncio
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import uvloop
from openpyxl import Workbook
from sqlalchemy import text

from benchmarks.network import corridor
from corridor import logs, settings
from corridor.app import open_corridor
from corridor.customers import create_customer
from corridor.testnet import fund_customer


def rows(count: int) -> Iterator[list[object]]:
    yield ["key", "customer", "route", "amount", "name", "account"]
    for number in range(count):
        digits = f"723123{number:011}"
        check = -sum(int(digit) * weight for digit, weight in zip(digits, cycle((3, 7, 1)))) % 10
        yield [
            f"invoice-{number}",
            "bench",
            "mxn",
            1 + number % 4 / 4,
            f"Recipient {number}",
            f"{digits}{check}",
        ]


def write_file(path: Path, count: int) -> None:
    if path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(rows(count))
        return
    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in rows(count):
        sheet.append(row)
    book.save(path)


def timed_import(home: Path, file: Path) -> tuple[dict[str, int], float, float]:
    """Its result, its seconds and its peak memory in MB."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("CORRIDOR_")}
    began = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "corridor", "payout", "import", file, "--yes", "--json"],
        env=variables | {"CORRIDOR_HOME": str(home)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        said = process.stdout.read().splitlines()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"the import failed: {said[-1][:500]}")
    return json.loads(said[-1]), time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6


async def measure(count: int, kind: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        home, file = Path(folder, "home"), Path(folder, f"payouts.{kind}")
        write_file(file, count)
        sandbox = await corridor(home, "sandbox", "--ledger-seconds", 1, "--channels", 1)
        try:
            await sandbox.stdout.readline()
            async with open_corridor(settings.load(home, environment=False)) as app:
                await create_customer(app, "bench")
                await fund_customer(app, "bench", str(5 * count))
                first, seconds, memory = await asyncio.to_thread(timed_import, home, file)
                second, again, _ = await asyncio.to_thread(timed_import, home, file)
                async with app.database.connect() as connection:
                    payouts = await connection.scalar(text("select count(*) from payouts"))
        finally:
            sandbox.terminate()
            await sandbox.wait()
    if {first["created"], second["existing"], payouts} != {count}:
        raise RuntimeError(f"the run was wrong: {payouts} payouts for {count} rows")
    print(
        f"  {count:7,} rows  {seconds:6.1f} s  {count / seconds:5.0f} a second  {memory:4.0f} MB at most"
        f"  (again, paying nobody: {again:.1f} s)"
    )
    return seconds


async def main(rows: int, kinds: list[str]) -> None:
    logs.configure("warning")
    for kind in kinds:
        print(f"\nImporting {kind}")
        small, large = await measure(rows // 10, kind), await measure(rows, kind)
        print(f"  ten times the rows take {large / small:.1f} times as long")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000, help="Of the larger file.")
    parser.add_argument("--kinds", nargs="+", choices=["csv", "xlsx"], default=["csv", "xlsx"])
    uvloop.run(main(**vars(parser.parse_args())))
