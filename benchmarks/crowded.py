"""Whole `mxn` payouts beside a long history and a crowd that waits on its anchor, against an empty database.

The worker is the real command, with a real home's settings. Ledgers are quick and channels many, so that it
is the worker that limits the rate. The two homes take turns, each time with a new worker.
"""

import argparse
import asyncio
import re
import statistics
import tempfile
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from benchmarks import history, waiting
from benchmarks.figures import spread
from benchmarks.network import (
    CUSTOMER,
    Meter,
    Network,
    corridor,
    print_cpu,
    run,
    running,
    until,
    with_real_settings,
)
from corridor.operators.decisions import decide
from corridor.payouts.waiting import LONGEST_POLL_SECONDS
from corridor.sandbox.home import sandbox_home
from corridor.webhooks.actions import DeleteEndpoint
from corridor.webhooks.endpoints import list_endpoints

_CHANNELS = 500
_LEDGER_SECONDS = 0.5
_START_SECONDS = 2  # About what a worker takes to start.
_LONGEST_ROUND_SECONDS = LONGEST_POLL_SECONDS
_NEW = "from payouts p join sagas s using (id) where p.customer = :customer and p.created_at > :since"
_ALL_ENDED = """
    select true where not exists (select from payouts where outcome = 'pending' and created_at > :since)
"""
_RESULT = f"""
    select count(*) filter (where p.outcome = 'delivered'), max(s.updated_at), min((
        select started_at from saga_steps where saga_id = s.id and name = 'partner.payout'
    )) {_NEW}
"""


@dataclass(frozen=True)
class Round:
    rate: float
    megabytes: float
    polls: float  # A second.
    cpu: list[float]  # Milliseconds for each payout.


async def drain(network: Network, payouts: int, crowd: int) -> Round:
    """Timed from the first payout's claim to the last one's delivery."""
    ((since,),) = await network.rows("select now()")
    new, anchor = {"customer": CUSTOMER, "since": since}, network.sandbox.anchors["mxn"]
    paid_before = len(anchor.deliveries())
    await network.create_backlog(range(paid_before, paid_before + payouts))
    if crowd:
        await waiting.spread_polls(network, after_seconds=_START_SECONDS)
    meter = Meter(network)
    async with running(await corridor(network.app.settings.home, "worker")) as worker:
        async with asyncio.timeout(_LONGEST_ROUND_SECONDS):
            await until(lambda: network.rows(_ALL_ENDED, **new), every_seconds=1)
        status = Path(f"/proc/{worker.pid}/status").read_text()
    cpu = meter.cpu_milliseconds(payouts)
    ((delivered, ended, began),) = await network.rows(_RESULT, **new)
    polls, still_waiting = await waiting.polled(network, began, ended)
    paid = len(anchor.deliveries()) - paid_before
    if (delivered, paid, still_waiting) != (payouts, payouts, crowd):
        raise RuntimeError(f"the run was wrong: {delivered} ended, {paid} paid, {still_waiting} waiting")
    seconds, peak = (ended - began).total_seconds(), int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0])
    return Round(delivered / seconds, peak * 1024 / 1e6, polls / seconds, cpu)


async def new_home(cleanup: AsyncExitStack, home: Path) -> Network:
    opened = sandbox_home(home, ledger_seconds=0.05, channels=1, environment=False)
    sandbox, app = await cleanup.enter_async_context(opened)
    network = await cleanup.enter_async_context(with_real_settings(sandbox, app, _CHANNELS))
    sandbox.ledger_seconds = _LEDGER_SECONDS
    return network


async def crowded_home(cleanup: AsyncExitStack, home: Path, ended: int, crowd: int) -> Network:
    await history.main(home, ended)
    crowded = await new_home(cleanup, home)
    if not (added := home / "waiting-added").exists():
        for each in await list_endpoints(crowded.app):  # The empty home has none.
            await decide(crowded.app, None, DeleteEndpoint(id=each["id"]), "a benchmark")
        began = time.perf_counter()
        await waiting.add_waiting(crowded, crowd)
        added.touch()
        print(f"  {crowd:,} waiting payouts added in {time.perf_counter() - began:.0f} s", flush=True)
    return crowded


async def main(ended: int, crowd: int, payouts: int, rounds: int, keep: Path | None) -> None:
    print(f"\n{payouts:,} payouts beside {ended:,} ended and {crowd:,} waiting, and in an empty database")
    async with AsyncExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        crowded = await crowded_home(cleanup, (keep or folder).absolute() / f"{ended}-{crowd}", ended, crowd)
        pairs = []
        for number in range(rounds):
            async with AsyncExitStack() as for_one_round:
                empty = await drain(await new_home(for_one_round, folder / str(number)), payouts, 0)
            pairs.append((empty, full := await drain(crowded, payouts, crowd)))
            print(f"  round {number + 1}   {full.rate:.0f} a second against {empty.rate:.0f}", flush=True)
    for name, results in zip(("empty", "crowded"), zip(*pairs, strict=True), strict=True):
        rates, peak = [each.rate for each in results], max(each.megabytes for each in results)
        print(f"  {name:9} {spread(rates)} a second; the worker's peak is {peak:.0f} MB")
        print_cpu(map(statistics.median, zip(*(each.cpu for each in results), strict=True)))
    polls = spread([each.polls for _, each in pairs])
    print(f"  polls     {polls} a second, where {crowd / LONGEST_POLL_SECONDS:.0f} fall due")
    ratios = [full.rate / empty.rate for empty, full in pairs]
    print(f"  ratio     {statistics.median(ratios):.0%} (from {min(ratios):.0%} to {max(ratios):.0%})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ended", type=int, default=1_000_000)
    parser.add_argument("--waiting", dest="crowd", type=int, default=100_000)
    parser.add_argument("--payouts", type=int, default=4000, help="In each round.")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="A folder for the crowded home, to use it again.")
    run(main(**vars(parser.parse_args())))
