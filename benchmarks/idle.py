"""An idle `corridor worker` with a real home's settings: its requests to Horizon, and a lone payout's wait.

The two are measured at the same time, each in a home of its own.
"""

import argparse
import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from benchmarks.figures import spread
from benchmarks.network import Network, corridor, like_stellar, run, running, until

_STOCK_LIMIT = 3600  # Horizon's, for an hour.
_CHANNELS = 16
_FUNDING = """
    select p.operation >> 32 from movements m join stellar_payments p on p.tag = m.tag
    where m.key = concat_ws(':', cast(:payout as text), 'partner.payout', 'funding')
      and m.status = 'landed'
"""
_ALL_ENDED = "select true where not exists (select from payouts where outcome = 'pending')"


@asynccontextmanager
async def idle_worker() -> AsyncIterator[Network]:
    async with like_stellar(_CHANNELS) as network:
        before = network.horizon_requests()

        async def has_started() -> bool:
            return network.horizon_requests() != before

        async with running(await corridor(network.app.settings.home, "worker")):
            await until(has_started)
            await asyncio.sleep(3)  # What it asks as it starts is over by then.
            yield network


async def count_requests(network: Network, rounds: int) -> Counter[str]:
    """For an hour, from a whole number of the worker's rounds."""
    seconds = rounds * network.app.settings.deposit_poll_seconds
    before = network.horizon_requests()
    await asyncio.sleep(seconds)
    asked = network.horizon_requests() - before
    if not asked:
        raise RuntimeError("the run was wrong: the worker did not follow the network")
    return Counter({route: round(times * 3600 / seconds) for route, times in asked.items()})


async def _just_closed(network: Network) -> int:
    """Asked of the sandbox once it shows that ledger, and before it closes another."""
    await asyncio.sleep(2 * network.sandbox.lag_seconds)
    return (await network.app.rails.horizon.latest_ledger()).sequence


async def lone_payout(network: Network, number: int, phase: float) -> tuple[int, float]:
    """Asked for `phase` of the way from one close to the next. Gives the closes and the seconds it took."""
    sandbox = network.sandbox
    await sandbox.close_ledger()  # The closes that follow are timed from this one.
    closed_at = time.monotonic()
    last = asyncio.create_task(_just_closed(network))
    await asyncio.sleep(phase * sandbox.ledger_seconds)
    asked_at = time.monotonic()
    async with asyncio.timeout(60):
        payout = await network.pay(str(number), f"Recipient {number}")
        ((landed_in,),) = await until(lambda: network.rows(_FUNDING, payout=payout))
        booked_after = time.monotonic() - asked_at
        await until(lambda: network.rows(_ALL_ENDED))
    if asked_at > closed_at + sandbox.ledger_seconds:
        raise RuntimeError("the run was wrong: the request was late")
    return landed_in - await last, booked_after


async def main(payouts: int, rounds: int) -> None:
    print(f"\nAn idle worker: {_CHANNELS} channels, 5 s ledgers shown 1 s late", flush=True)
    async with idle_worker() as paying, idle_worker() as resting:
        counting = asyncio.create_task(count_requests(resting, rounds))
        results = [await lone_payout(paying, each, (each + 0.5) / payouts) for each in range(payouts)]
        await paying.require_right(movements=payouts, delivered=payouts)
        hourly = await counting
    closes, seconds = zip(*results, strict=True)
    print(
        f"  {payouts} lone payouts, asked for at even steps from just after a close to just before the next"
    )
    print(f"  landed in ledger {', '.join(map(str, closes))} after the request; the target is 1 or 2")
    print(f"  booked    {spread(seconds, 1)} s after the request")
    print(
        f"  Horizon   {hourly.total():,} requests an hour, {hourly.total() / _STOCK_LIMIT:.0%} of its limit"
    )
    for route, times in hourly.most_common():
        print(f"            {times:6,} {route}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--payouts", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=5, help="Of the worker's, which take 15 s each.")
    run(main(**vars(parser.parse_args())))
