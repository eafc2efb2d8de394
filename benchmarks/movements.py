"""Movements from a backlog, against the 1,000 operations that a ledger holds.

Each is a saga of one step, which has the bridge pay from the treasury to the escrow. The engine and the
bridge run in a process of their own, with a real home's settings.
"""

import argparse
import asyncio
from uuid import uuid4

from benchmarks.network import Meter, like_stellar, print_cpu, python, run, running
from bridge import Memo, Movement
from corridor import settings
from corridor.app import Corridor, open_corridor
from corridor.saga import Engine, Saga, Step, StepContext, Worker
from corridor.steering import steered_by_bridge
from ledger import UNIT, Account, Kind

_CAPACITY = 1000


def _movement(step: StepContext[Corridor]) -> Movement:
    app, reference = step.services, 2 * step.saga_id.replace("-", "")
    asset = app.settings.asset(None)
    return Movement(
        key=step.key,
        kind="bridge.send",
        reference=reference,
        source=Account(Kind.TREASURY, asset),
        destination=app.rails.bridge.escrow,
        debit=Account(Kind.ESCROW, asset),
        amount=UNIT,
        memo=Memo(f"hash:{reference}"),
    )


async def send(step: StepContext[Corridor]) -> None:
    with steered_by_bridge():
        await step.services.rails.bridge.move(_movement(step), step)


async def stop(step: StepContext[Corridor]) -> bool:
    with steered_by_bridge():
        return await step.services.rails.bridge.cancel(_movement(step), step) is not None


SAGA = Saga("movement", [Step("send", send, outside=True, settle=stop)])


async def work() -> None:
    async with open_corridor(settings.load()) as app, Engine(app.database, [SAGA], app) as engine:
        await Worker(engine).run(until_idle=True)


async def main(channels: int, ledgers: int) -> None:
    limit = min(channels, _CAPACITY)
    count = limit * ledgers
    print(f"\nMovements: {count:,} through {channels:,} channels, 5 s ledgers shown 1 s late", flush=True)
    async with like_stellar(channels) as network:
        async with Engine(network.app.database, [SAGA], network.app) as engine:
            await asyncio.gather(*(engine.start(SAGA, uuid4(), None) for _ in range(count)))
        meter = Meter(network)
        worker = await python(network.app.settings.home, "benchmarks.movements", "--as-worker")
        async with running(worker):
            await worker.wait()
        print_cpu(meter.cpu_milliseconds(count))
        meter.print_requests(count)
        await network.require_right(movements=count, delivered=0)
        await network.print_ledgers(limit)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--channels", type=int, default=1000)
    parser.add_argument("--ledgers", type=int, default=12, help="How many ledgers the backlog could fill.")
    parser.add_argument("--as-worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    run(work() if options.as_worker else main(options.channels, options.ledgers))
