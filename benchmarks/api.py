"""Creating payouts through `corridor serve`, beside a bare FastAPI endpoint that commits one row.

Each is one process on the same database. They take turns, and the bare one gets its best pool size.
"""

import argparse
import asyncio
import json
import socket
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import count
from pathlib import Path

import uvloop
from sqlalchemy import text
from yarl import URL

from benchmarks.figures import report
from benchmarks.network import corridor, running
from corridor import logs, settings
from corridor.api.keys import CreateKey
from corridor.app import open_corridor
from corridor.customers import create_customer
from corridor.operators.decisions import decide
from corridor.screening.actions import SetLimits
from corridor.testnet import fund_customer

_NUMBERS = count()


async def rate(port: int, key: str, requests: int, connections: int) -> float:
    """On plain sockets, since the client shares the machine with what it measures."""
    left = iter(range(requests))

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for _, number in zip(left, _NUMBERS, strict=False):
            to = f'{{"name": "Recipient {number}", "account": "723123456682660854"}}'
            body = f'{{"customer": "bench", "route": "mxn", "amount": "1.50", "recipient": {to}}}'
            writer.write(
                f"POST /v1/payouts HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {key}\r\n"
                f"Idempotency-Key: {number}\r\nContent-Type: application/json\r\n"
                f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
            )
            head = await reader.readuntil(b"\r\n\r\n")
            answer = await reader.readexactly(int(head.partition(b"content-length: ")[2].split()[0]))
            if not head.startswith(b"HTTP/1.1 201"):
                raise RuntimeError(f"a request failed: {answer!r}")
        writer.close()

    began = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(connections)))
    return requests / (time.perf_counter() - began)


@asynccontextmanager
async def bare(url: str, pool: int) -> AsyncIterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = sys.executable, "-m", "benchmarks.bare_api", url, str(port), str(pool)
    async with running(await asyncio.create_subprocess_exec(*arguments)):
        while True:
            with suppress(ConnectionError):
                await rate(port, "", 200, pool)
                break
            await asyncio.sleep(0.1)
        yield port


async def main(requests: int, rounds: int) -> None:
    logs.configure("warning")
    async with AsyncExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        async with running(await corridor(home, "sandbox")) as sandbox:
            await sandbox.stdout.readline()
            app = await stack.enter_async_context(open_corridor(settings.load(home, environment=False)))
            await create_customer(app, "bench")
            await fund_customer(app, "bench", "10000000")
        await decide(app, None, SetLimits(customer="bench", per_day="10000000"), "a benchmark")
        key = (await decide(app, None, CreateKey(name="bench"), "a benchmark"))["key"]
        server = await stack.enter_async_context(running(await corridor(home, "serve", "--port", 0)))
        ours = URL(json.loads(await server.stdout.readline())["url"]).port
        await rate(ours, key, 200, 8)

        trials, url = {}, app.database.url.render_as_string(hide_password=False)
        for pool in (4, 16, 64):
            async with bare(url, pool) as port:
                trials[pool] = await rate(port, key, requests // 2, 64)
        theirs = await stack.enter_async_context(bare(url, best := max(trials, key=trials.__getitem__)))

        made = 200
        for connections, each in ((64, requests), (1, requests // 10)):
            title = f"POST /v1/payouts, {connections} connections (the bare pool has {best})"
            rates = [
                [await rate(port, key, each, connections) for port in (ours, theirs)] for _ in range(rounds)
            ]
            made += each * rounds
            report(title, ("Corridor", "bare"), rates, "a second")
        async with app.database.connect() as connection:
            if await connection.scalar(text("select count(*) from payouts")) != made:
                raise RuntimeError("the run was wrong: not every request made one payout")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=5)
    uvloop.run(main(**vars(parser.parse_args())))
