"""`make bench`: Corridor's sagas beside DBOS's, on one PostgreSQL server, in turns."""

import multiprocessing
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from uuid import uuid4

import psycopg
import uvloop
from sqlalchemy import make_url

from benchmarks.figures import report
from corridor.database.private import private_server

ROUNDS = 5
TARGET = 10

Contender = Callable[[str], float]


def corridor(count: int, one_at_a_time: bool, url: str) -> float:
    from benchmarks import corridor_sagas

    return uvloop.run(corridor_sagas.measure(url, count, one_at_a_time=one_at_a_time))


def dbos(count: int, concurrency: int, threads: bool, url: str) -> float:
    from benchmarks import dbos_sagas

    return dbos_sagas.measure(url, count, concurrency=concurrency, threads=threads)


def alone(server: str, contender: Contender) -> float:
    """One run, in a process and a database of its own."""
    name = f"bench_{uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"create database {name}")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            rate = process.submit(contender, make_url(server).set(database=name).render_as_string()).result()
        admin.execute(f"drop database {name}")
    return rate


def compare(
    server: str, title: str, ours: Contender, theirs: Contender, names: tuple[str, str] = ("Corridor", "DBOS")
) -> float:
    rounds = [(alone(server, ours), alone(server, theirs)) for _ in range(ROUNDS)]
    return report(title, names, rounds, "a second")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, private_server(Path(folder) / "postgres") as server:
        with psycopg.connect(server) as connection:
            for setting in ("server_version", "fsync", "synchronous_commit"):
                print(setting, *connection.execute(f"show {setting}").fetchone() or ())

        print("\nFinding DBOS's best concurrency")
        trials = {}
        for threads in (True, False):
            for concurrency in (1, 2, 4, 8, 32):
                trials[concurrency, threads] = rate = alone(server, partial(dbos, 600, concurrency, threads))
                print(
                    f"  {concurrency:2} {'threads' if threads else 'tasks':7} {rate:6.0f} a second",
                    flush=True,
                )
        best = max(trials, key=trials.__getitem__)

        ratio = compare(
            server, "Many sagas at once", partial(corridor, 20_000, False), partial(dbos, 1500, *best)
        )
        compare(server, "One at a time", partial(corridor, 600, True), partial(dbos, 600, 1, True))
    if ratio < TARGET:
        raise SystemExit(f"The ratio for many sagas at once is below its target of {TARGET}.")


if __name__ == "__main__":
    main()
