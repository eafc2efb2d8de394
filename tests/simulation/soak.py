"""The long run: seeded rounds, each in a process with its own database and sandbox."""

import argparse
import gc
import logging
import multiprocessing
import secrets
import shutil
import signal
import sys
import tempfile
import time
from multiprocessing.connection import wait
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
    started, reports, signals = time.monotonic(), [], []
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, lambda number, frame: signals.append(number))
    waiting, running = list(sizes.items()), {}
    try:
        while (waiting or running) and not signals:
            while waiting and len(running) < options.at_once:
                begun = Round(*waiting.pop(0))
                running[begun.pipe] = begun
            for pipe in wait(list(running), timeout=0.2):
                if not signals and (report := running.pop(pipe).finish()):
                    reports.append(report)
    finally:
        for each in running.values():
            each.stop()
            shutil.rmtree(each.folder)
        if len(reports) < rounds:
            print(f"\nOnly {len(reports)} of {rounds} rounds finished, and the figures are theirs")
        print(f"\n{figures(reports, time.monotonic() - started)}", flush=True)
    if signals:
        return 128 + signals[0]
    return 1 if len(reports) < rounds or any(each.violations for each in reports) else 0


class Round:
    def __init__(self, seed, payouts):
        spawn = multiprocessing.get_context("spawn")
        self._seed, self.folder = seed, Path(tempfile.mkdtemp(prefix=f"corridor-soak-{seed}-"))
        self.pipe, its_end = spawn.Pipe(duplex=False)
        self._process = spawn.Process(target=_run_round, args=(seed, payouts, self.folder, its_end))
        self._process.start()
        its_end.close()

    def finish(self):
        """Print how it went. Returns its report, unless it died without one."""
        kept = f"Its database, sandbox and log are kept in {self.folder}"
        try:
            report = self.pipe.recv()
        except EOFError:
            self.stop()
            print(f"seed {self._seed}: it died without a report. {kept}", flush=True)
            return None
        self._process.kill()  # A worker's thread could keep it from exiting.
        self._process.join()
        print(
            f"seed {self._seed}: {report.payouts:,} payouts, {report.faults.total():,} faults, "
            f"{len(report.violations)} violations, {report.seconds:.0f} s",
            flush=True,
        )
        if report.violations:
            print(f"{report.failure()}\n{kept}", flush=True)
        else:
            shutil.rmtree(self.folder)
        return report

    def stop(self):
        self._process.kill()
        self._process.join()
        with private_server(self.folder / "postgres"):  # Its server outlives it, until a last user leaves.
            pass


def _run_round(seed, payouts, folder, pipe):
    signal.signal(
        signal.SIGINT, signal.SIG_IGN
    )  # Ctrl-C reaches every process, and the first stops the rest.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)  # Collecting at the usual rate is a large part of the cost.
    # The database driver has much to say about connections that a crash leaves behind.
    logging.basicConfig(filename=folder / "libraries.log")
    logging.captureWarnings(True)
    with private_server(folder / "postgres") as url:
        report = uvloop.run(simulate(plan_for(seed, payouts), folder, url))
    pipe.send(report)


if __name__ == "__main__":
    sys.exit(main())
