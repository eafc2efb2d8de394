"""Whole `mxn` payouts from a backlog, against the most that their channels could send.

The worker is the real command, with a real home's settings. It shares the machine with the sandbox.
"""

import argparse
import time

from benchmarks.network import Meter, corridor, like_stellar, print_cpu, run, running


async def main(channels: int, ledgers: int) -> None:
    count = channels * ledgers
    print(f"\nWhole payouts: {count:,} through {channels:,} channels, 5 s ledgers shown 1 s late")
    async with like_stellar(channels) as network:
        began = time.perf_counter()
        await network.create_backlog(range(count))
        print(f"  created   {count / (time.perf_counter() - began):,.0f} a second", flush=True)
        meter = Meter(network)
        async with running(await corridor(network.app.settings.home, "worker", "--until-idle")) as worker:
            await worker.wait()
        print_cpu(meter.cpu_milliseconds(count))
        meter.print_requests(count)
        await network.require_right(movements=count, delivered=count)
        await network.print_ledgers(channels)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--channels", type=int, default=500)
    parser.add_argument("--ledgers", type=int, default=12, help="How many ledgers the backlog could fill.")
    run(main(**vars(parser.parse_args())))
