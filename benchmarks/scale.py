"""Every list and page over HTTP, with a short history and a long one. Each is served by `corridor serve`.

The two are asked in turn, so that whatever else the machine does falls on both alike.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import uvloop

from benchmarks.history import home_with_history
from benchmarks.visits import Visits, api_visits, console_visits, signed_in
from corridor import logs

_TARGET = 1.5
_WARM_UP = 12  # A statement is prepared after five uses, and may take a generic plan after five more.
_MOST_SECONDS = 5  # For one request's rounds.


class Unanswered(Exception):
    pass


@dataclass(frozen=True)
class Served:
    http: aiohttp.ClientSession
    visits: Visits

    async def milliseconds(self, name: str) -> float:
        began = time.perf_counter()
        async with self.http.get(self.visits[name]) as reply:  # A search leads on to what it finds.
            await reply.read()
        if reply.status != 200 or reply.url.path == "/sign-in":
            raise Unanswered(f"ended at {reply.url.path} with {reply.status}")
        return 1000 * (time.perf_counter() - began)


@asynccontextmanager
async def served(folder: Path, payouts: int) -> AsyncIterator[Served]:
    async with home_with_history(folder / str(payouts), payouts) as app, signed_in(app) as http:
        yield Served(http, await api_visits(app, http) | await console_visits(app))


async def compare(name: str, both: list[Served], rounds: int) -> list[float]:
    times: list[list[float]] = []
    stop_at = time.monotonic() + _MOST_SECONDS
    while len(times) < _WARM_UP + rounds and (len(times) < 3 or time.monotonic() < stop_at):
        times.append([await each.milliseconds(name) for each in both])
    return [statistics.median(each) for each in zip(*times[-rounds:], strict=True)]


async def main(small: int, large: int, rounds: int, only: str, keep: Path | None) -> None:
    logs.configure("error")
    print(f"\nLists and pages at {small:,} and at {large:,} payouts: the median of {rounds}, in ms")
    async with AsyncExitStack() as cleanup:
        folder = keep.absolute() if keep else Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        both = [await cleanup.enter_async_context(served(folder, each)) for each in (small, large)]
        ratios, unanswered = {}, []
        for name in both[0].visits:
            if only in name and name in both[1].visits:
                try:
                    short, long = await compare(name, both, rounds)
                except Unanswered as error:  # The others are still worth having, after so long a fill.
                    unanswered.append(f"{name} {error}")
                    continue
                ratios[name] = long / short
                flag = "  over" if ratios[name] > _TARGET else ""
                print(f"  {short:7.1f} {long:7.1f} {ratios[name]:6.2f}x  {name}{flag}", flush=True)
    over = sum(each > _TARGET for each in ratios.values())
    middle, worst = statistics.median(ratios.values()), max(ratios.values())
    print(
        f"  {over} of {len(ratios)} are over {_TARGET}x; the median is {middle:.2f}x, the worst {worst:.2f}x"
    )
    if unanswered:
        raise SystemExit("Not timed: " + "; ".join(unanswered))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=int, default=10_000)
    parser.add_argument("--large", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--only", default="", help="Only the requests with this in their name.")
    parser.add_argument("--keep", type=Path, help="A folder for the two homes, to use them again.")
    uvloop.run(main(**vars(parser.parse_args())))
