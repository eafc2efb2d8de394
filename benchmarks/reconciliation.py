"""Reconciliation: matching against a bare SQL join, and whole runs as the history grows.

Exits 1 if a target is missed. The memory figure needs Linux.
"""

import argparse
import asyncio
import re
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from uuid import uuid4

import psycopg
import uvloop
from sqlalchemy import make_url, text
from sqlalchemy.ext.asyncio import AsyncEngine

from corridor import logs
from corridor.database import schema
from corridor.database.connection import connect, snapshot
from corridor.database.private import private_server
from corridor.reconciling.job import reconcile
from ledger.batching import whole_tables
from reconciliation import journal
from reconciliation.comparing import compare
from reconciliation.explaining import Limits
from tests.reconciliation.made_up_history import BANK, MadeUpHistory, made_up_history

_WRONG = 100
_NEW_PAYOUTS = 30
_MOST_MEGABYTES = 300

_LINES = """
    insert into reconciliation_lines (
        position, amount, at, booked_at, transaction, account, tag, name, type, asset, party, memo, reference
    )
    select n, -(n % 1000 + 1) * 10000000::bigint - (:booked and n % :every = 0)::integer, now(),
           case when :booked then now() end, hash, 'treasury', 'source:' || 4611686018427387904 + n,
           hash || '-1', 'payment', :asset, :party, 'id:' || n, case when :booked then hash end
    from generate_series(1, cast(:movements as integer)) n, encode(sha256(int4send(n)), 'hex') hash
"""
_INDEXES = "select indexname, indexdef from pg_indexes where indexname ~ '^reconciliation_lines.*idx'"
_BARE_JOIN = """
    select count(*) from reconciliation_lines booked join reconciliation_lines seen using (transaction)
    where booked.booked_at is not null and seen.booked_at is null and booked.amount <> seen.amount
"""
_BACKENDS = "select pid from pg_stat_activity where datname = current_database()"


async def seconds_of(action: Callable[[], Awaitable[object]]) -> float:
    began = time.perf_counter()
    await action()
    return time.perf_counter() - began


def within(target: float, **times: list[float]) -> bool:
    """Print two sets of times, and the second's median as a multiple of the first's."""
    for name, each in times.items():
        spread = f"from {min(each):.3f} to {max(each):.3f}, over {len(each)} runs"
        print(f"  {name.replace('_', ' '):18} {statistics.median(each):8.3f} s  ({spread})")
    base, measured = map(statistics.median, times.values())
    return meets("ratio", measured / base, target)


def meets(name: str, figure: float, target: float) -> bool:
    print(
        f"  {name:18} {figure:8.2f}    (at most {target}{'' if figure <= target else ': MISSED'})", flush=True
    )
    return figure <= target


@asynccontextmanager
async def new_history(server: str) -> AsyncIterator[MadeUpHistory]:
    name = f"bench_{uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"create database {name}")
    url = make_url(server).set(database=name).render_as_string()
    database = connect(url)
    await schema.migrate(database)
    await database.dispose()
    async with made_up_history(url) as history:
        yield history


async def run_sql(database: AsyncEngine, *statements: str, **values: object) -> None:
    async with database.connect() as connection:
        await connection.execution_options(isolation_level="AUTOCOMMIT")
        for each in statements:
            await connection.execute(text(each), values)


async def watch_memory(database: AsyncEngine, peaks: list[float]) -> None:
    """PostgreSQL's processes' own memory, without the buffers that the server shares among them."""
    while True:
        async with database.connect() as connection:
            kilobytes = 0
            for pid in await connection.scalars(text(_BACKENDS)):
                with suppress(OSError, IndexError):  # A parallel worker has just ended.
                    kilobytes += int(
                        re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
                    )
        peaks.append(kilobytes / 1024)
        await asyncio.sleep(0.05)


async def matching(history: MadeUpHistory, movements: int, repeats: int) -> bool:
    print(f"\nMatching {movements:,} stored movements, {_WRONG} of them wrong")
    print("  Each line's digest is computed when it is stored, which is not timed here.", flush=True)
    database, bookkeeper = history.app.database, history.app.rails.bridge.bookkeeper
    await reconcile(history.app)
    async with database.connect() as connection:
        indexes = dict((await connection.execute(text(_INDEXES))).all())
    await run_sql(database, *(f"drop index {each}" for each in indexes))  # Only to load faster.
    for booked in (False, True):
        values = {
            "movements": movements,
            "every": movements // _WRONG,
            "asset": str(history.usdc),
            "party": BANK,
        }
        await run_sql(database, _LINES, booked=booked, **values)
    await run_sql(database, *indexes.values(), "vacuum analyze reconciliation_lines")

    async def bare_join() -> None:
        async with snapshot(database) as connection, whole_tables(connection):
            await connection.execute(text(_BARE_JOIN))

    async def match() -> None:
        async with snapshot(database, writable=True) as connection:
            await connection.execute(text("update reconciliation_progress set line = 0"))
            limits = Limits(timedelta(0), 0)
            found = await compare(connection, bookkeeper, limits, datetime.now(UTC), journal.LAST_ENTRY)
        if [each.finding.kind for each in found] != ["wrong_amount"] * (movements // (movements // _WRONG)):
            raise RuntimeError(f"the matching was wrong: it found {len(found)} breaks")

    pairs = [(await seconds_of(bare_join), await seconds_of(match)) for _ in range(repeats)]
    fast = within(3, bare_join=[each for each, _ in pairs], matching=[each for _, each in pairs])
    peaks: list[float] = []
    watching = asyncio.create_task(watch_memory(database, peaks))
    await match()
    watching.cancel()
    await asyncio.wait([watching])
    ours = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"  peak memory: {ours:.0f} MB in this process, and {max(peaks):.0f} MB in PostgreSQL's")
    return meets("megabytes", ours + max(peaks), _MOST_MEGABYTES) and fast


async def growth(short: MadeUpHistory, long: MadeUpHistory, payouts: int, repeats: int) -> bool:
    await short.deliver(payouts // 10)
    await long.deliver(payouts)

    async def clean_run(history: MadeUpHistory, full: bool) -> None:
        if (status := (await reconcile(history.app, full=full))["status"]) != "clean":
            raise RuntimeError(f"the run was wrong: {status}")

    async def compare_runs(title: str, target: float, runs: int, *, full: bool) -> bool:
        print(f"\n{title}, with {payouts // 10:,} and {payouts:,} payouts behind it", flush=True)
        times: dict[MadeUpHistory, list[float]] = {short: [], long: []}
        for _ in range(runs):
            for history in times:
                if full:
                    await run_sql(history.app.database, "vacuum analyze")  # As a night between runs would.
                else:
                    await history.deliver(_NEW_PAYOUTS)
                times[history].append(await seconds_of(partial(clean_run, history, full)))
        return within(target, short_history=times[short], long_history=times[long])

    for each in (short, long):
        await clean_run(each, False)
    linear = await compare_runs("A full run", 12, min(repeats, 3), full=True)
    for each in (short, long):
        await run_sql(each.app.database, "vacuum analyze")
    return await compare_runs(f"A run after {_NEW_PAYOUTS} more", 1.5, 4 * repeats + 1, full=False) and linear


async def main(movements: int, payouts: int, repeats: int) -> bool:
    logs.configure("warning")
    with tempfile.TemporaryDirectory() as folder, private_server(Path(folder) / "postgres") as server:
        # First, while this process has not yet grown by holding a made-up network.
        async with new_history(server) as history:
            matched = await matching(history, movements, repeats)
        async with AsyncExitStack() as stack:
            short, long = [await stack.enter_async_context(new_history(server)) for _ in range(2)]
            return await growth(short, long, payouts, repeats) and matched


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--movements", type=int, default=1_000_000)
    parser.add_argument("--payouts", type=int, default=30_000, help="The longer history.")
    parser.add_argument("--repeats", type=int, default=5)
    sys.exit(0 if uvloop.run(main(**vars(parser.parse_args()))) else 1)
