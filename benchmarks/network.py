"""What the benchmarks that use the network share. The sandbox is served by the benchmark's own process."""

import asyncio
import gc
import os
import re
import resource
import signal
import statistics
import sys
import tempfile
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import uvloop
from sqlalchemy import text

import ledger
from benchmarks.figures import spread
from corridor import logs, settings
from corridor.app import Corridor, open_corridor
from corridor.customers import create_customer
from corridor.errors import Conflict
from corridor.payouts.creation import PayoutRequest, create_payout
from corridor.sandbox.home import sandbox_home
from corridor.sandbox.server import Sandbox
from corridor.setup import set_up_shards
from corridor.testnet import fund_customer
from tests.processes import cpu_seconds

Answer = TypeVar("Answer")

CUSTOMER = "bench"

_CALLERS = 200
_HURRIED = r"(?m)^(horizon_poll|deposit_poll|envelope|deadline|return)_seconds = .*\n"
_PER_LEDGER = "select operation >> 32, count(*) from stellar_payments where claim = 'movement' group by 1"


@dataclass(frozen=True)
class Network:
    sandbox: Sandbox
    app: Corridor

    def horizon_requests(self) -> Counter[str]:
        """So far, with the anchor's: it opens a stream about once a minute."""
        return self.sandbox.requests["horizon"].copy()

    async def rows(self, sql: str, **values: object) -> Sequence[Any]:
        async with self.app.database.begin() as connection:
            result = await connection.execute(text(sql), values)
            return result.all() if result.returns_rows else []

    async def pay(self, key: str, name: str) -> str:
        details: dict[str, Any] = {"name": name, "account": "723123456682660854"}
        request = PayoutRequest(customer=CUSTOMER, route="mxn", amount="10", key=key, **details)
        return await create_payout(self.app, request)

    async def create_backlog(self, numbers: Iterable[int]) -> None:
        """Each payout has a new recipient."""
        left = iter(numbers)

        async def caller() -> None:
            for number in left:
                await self.pay(str(number), f"Recipient {number}")

        await asyncio.gather(*(caller() for _ in range(_CALLERS)))

    async def require_right(self, movements: int, delivered: int) -> None:
        """That many landed, that many were paid out by the anchor's own count, and the books verify."""
        landed = sum(count for _, count in await self.rows(_PER_LEDGER))
        ((ended,),) = await self.rows("select count(*) from payouts where outcome = 'delivered'")
        paid = len(self.sandbox.anchors["mxn"].deliveries())
        async with self.app.database.connect() as connection:
            faults = await ledger.verify(connection)
        if (landed, ended, paid) != (movements, delivered, delivered) or faults:
            raise RuntimeError(f"the run was wrong: {landed} landed, {ended} ended, {paid} paid; {faults}")

    async def print_ledgers(self, limit: int) -> None:
        landed = dict(await self.rows(_PER_LEDGER))
        # The first and last ledgers are only partly the run's. An empty one between them counts.
        full = [landed.get(sequence, 0) for sequence in range(min(landed) + 1, max(landed))]
        print(f"  landed    {spread(full)} a ledger, over {len(full)} ledgers")
        print(f"  sustained {statistics.mean(full) / limit:.0%} of the limit of {limit:,}")


@asynccontextmanager
async def like_stellar(channels: int) -> AsyncIterator[Network]:
    """A new home, on a network whose ledgers take 5 s and are shown 1 s after they close."""
    with tempfile.TemporaryDirectory() as folder:
        async with (
            sandbox_home(Path(folder), ledger_seconds=0.05, channels=1, environment=False) as (sandbox, app),
            with_real_settings(sandbox, app, channels) as network,
        ):
            sandbox.ledger_seconds, sandbox.lag_seconds = 5, 1
            yield network


@asynccontextmanager
async def with_real_settings(sandbox: Sandbox, app: Corridor, channels: int) -> AsyncIterator[Network]:
    """A sandbox's home polls quickly and gives up soon. This gives it the defaults, and a rich customer."""
    sandbox.ledger_seconds = 0.05
    await set_up_shards(app, channels=channels)
    with suppress(Conflict):  # In a home that was kept.
        await create_customer(app, CUSTOMER)
    await fund_customer(app, CUSTOMER, "100000000")
    file = app.settings.home / "corridor.toml"
    file.write_text(re.sub(_HURRIED, "", file.read_text()))
    async with open_corridor(settings.load(app.settings.home, environment=False)) as real:
        yield Network(sandbox, real)


def run(main: Coroutine[Any, Any, None]) -> None:
    logs.configure("error")
    gc.set_threshold(100_000)  # As the `corridor` commands do.
    uvloop.run(main)


async def until(ask: Callable[[], Awaitable[Answer]], every_seconds: float = 0.05) -> Answer:
    while True:
        if answer := await ask():
            return answer
        await asyncio.sleep(every_seconds)


async def python(home: Path, *arguments: object) -> asyncio.subprocess.Process:
    variables = {name: value for name, value in os.environ.items() if not name.startswith("CORRIDOR_")}
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", *map(str, arguments)),
        env=variables | {"CORRIDOR_HOME": str(home), "CORRIDOR_LOG_LEVEL": "warning"},
        stdout=asyncio.subprocess.PIPE,
    )


async def corridor(home: Path, *arguments: object) -> asyncio.subprocess.Process:
    return await python(home, "corridor", *arguments, "--json")


@asynccontextmanager
async def running(process: asyncio.subprocess.Process) -> AsyncIterator[asyncio.subprocess.Process]:
    try:
        yield process
    finally:
        if process.returncode is None:
            process.terminate()
        await process.communicate()
    if process.returncode not in (0, -signal.SIGTERM):
        raise RuntimeError(f"a process ended with status {process.returncode}")


class Meter:
    """Counts from its making. A worker's CPU time is known once it has exited."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._requests = network.horizon_requests()
        self._to_anchor = network.sandbox.requests["mxn"].total()
        self._cpu = _cpu_seconds(self._network)

    def cpu_milliseconds(self, count: int) -> list[float]:
        """For each of `count`: the worker's, the sandbox's and PostgreSQL's."""
        now = _cpu_seconds(self._network)
        return [1000 * (each - before) / count for each, before in zip(now, self._cpu, strict=True)]

    def print_requests(self, count: int) -> None:
        asked = self._network.horizon_requests() - self._requests
        at_start = asked["GET /accounts/{account}"]
        print(
            f"  Horizon   {(asked.total() - at_start) / count:.3f} requests a movement, "
            f"or {asked.total() / count:.3f} with the look at each channel before a worker's first send"
        )
        for route, times in asked.most_common():
            print(f"            {times:6,} {route}")
        if to_anchor := self._network.sandbox.requests["mxn"].total() - self._to_anchor:
            print(f"  anchor    {to_anchor / count:.2f} requests a payout")


def print_cpu(milliseconds: Iterable[float]) -> None:
    worker, sandbox, database = milliseconds
    print(
        f"  CPU ms    {worker:.2f} in the worker, {database:.2f} in PostgreSQL, {sandbox:.2f} in the sandbox"
    )


def _cpu_seconds(network: Network) -> list[float]:
    ours = [sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_CHILDREN, resource.RUSAGE_SELF)]
    server = (network.app.settings.home / "postgres/data/postmaster.pid").read_text().split()[0]
    return [*ours, cpu_seconds(server)]
