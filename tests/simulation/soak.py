"""The long run: seeded rounds, each in a process with its own database and sandbox."""

import argparse
import gc
import logging
import multiprocessing
import secrets
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import uvloop

from corridor.database.private import private_server
from tests.simulation.plan import MOST_PAYOUTS, plan_for
from tests.simulation.report import figures
from tests.simulation.simulation import simulate

_FEWEST_PAYOUTS = 200  # Fewer would be mostly cancelled or caught by faults.


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation.soak", description=__doc__)
    parser.add_argument("--payouts", type=int, default=100_000, help="in all")
    parser.add_argument("--round", type=int, default=10_000, help="the most payouts in one round")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="of the first round")
    parser.add_argument("--at-once", type=int, default=2, help="rounds")
    options = parser.parse_args()
    if not 2 * _FEWEST_PAYOUTS <= options.round <= MOST_PAYOUTS:
        parser.error(f"--round must be from {2 * _FEWEST_PAYOUTS} to {MOST_PAYOUTS}")
    if options.payouts < _FEWEST_PAYOUTS or options.at_once < 1:
        parser.error(f"--payouts must be at least {_FEWEST_PAYOUTS}, and --at-once at least 1")

    rounds = -(-options.payouts // options.round)
    sizes = {options.seed + each: (options.payouts + each) // rounds for each in range(rounds)}
    print(f"{options.payouts:,} payouts, with seeds {min(sizes)} to {max(sizes)}", flush=True)
    started, reports = time.monotonic(), []
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(options.at_once, spawn, max_tasks_per_child=1) as pool:
        for done in as_completed([pool.submit(_run_round, *each) for each in sizes.items()]):
            report, folder = done.result()
            reports.append(report)
            print(
                f"seed {report.plan.seed}: {report.payouts:,} payouts, {report.faults.total():,} faults, "
                f"{len(report.violations)} violations, {report.seconds:.0f} s",
                flush=True,
            )
            if report.violations:
                print(f"{report.failure()}\nIts database, sandbox and log are kept in {folder}", flush=True)
    print(f"\n{figures(reports, time.monotonic() - started)}")
    return 1 if any(each.violations for each in reports) else 0


def _run_round(seed, payouts):
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)  # Collecting at the usual rate is a large part of the cost.
    plan, folder = plan_for(seed, payouts), Path(tempfile.mkdtemp(prefix=f"corridor-soak-{seed}-"))
    # The database driver has much to say about connections that a crash leaves behind.
    logging.basicConfig(filename=folder / "libraries.log")
    logging.captureWarnings(True)
    with private_server(folder / "postgres") as url:
        report = uvloop.run(simulate(plan, folder, url))
    if not report.violations:
        shutil.rmtree(folder)
    return report, folder


if __name__ == "__main__":
    sys.exit(main())
