"""Ledger entries from concurrent callers, all on one hot account: sharing commits, against one each."""

import asyncio
import tempfile
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

import uvloop

import ledger
from benchmarks.sagas import alone, compare
from corridor.database import schema
from corridor.database.connection import connect
from corridor.database.private import private_server
from ledger import Account, Asset, Entry, Kind

USDC = Asset("USDC:" + "G" * 56)
HOT = Account(Kind.TREASURY, USDC)


async def measure(url: str, count: int, callers: int, shared: bool) -> float:
    database = connect(url)
    await schema.migrate(database)
    poster, numbers = ledger.Poster(database), iter(range(count))

    async def separately(entries: list[Entry]) -> None:
        async with database.begin() as connection:
            await ledger.post(connection, entries)

    async def caller(post: Callable[[list[Entry]], Awaitable[object]]) -> None:
        for number in numbers:
            customer = Account(Kind.AVAILABLE, USDC, f"customer-{number % 1000}")
            await post(
                [
                    Entry(
                        "deposit",
                        key=str(number),
                        reference=str(number),
                        debit={HOT: 1},
                        credit={customer: 1},
                    )
                ]
            )

    began = time.perf_counter()
    await asyncio.gather(*(caller(poster.post if shared else separately) for _ in range(callers)))
    seconds = time.perf_counter() - began
    async with database.connect() as connection:
        if await ledger.balance(connection, HOT) != count or await ledger.verify(connection):
            raise RuntimeError("the run was wrong")
    await database.dispose()
    return count / seconds


def contender(count: int, callers: int, shared: bool, url: str) -> float:
    return uvloop.run(measure(url, count, callers, shared))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, private_server(Path(folder) / "postgres") as server:
        best = max((2, 4, 16), key=lambda callers: alone(server, partial(contender, 1000, callers, False)))
        title = f"Entries on one hot account: 200 callers who share commits, {best} (their best) who do not"
        shared, separate = partial(contender, 20_000, 200, True), partial(contender, 1500, best, False)
        compare(server, title, shared, separate, names=("shared", "one each"))
