"""A Corridor that is run by its commands alone, with a PostgreSQL server for each shard."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp
import psycopg

from corridor.database.private import cluster
from corridor.database.private.binaries import find_binaries
from corridor.database.private.locks import locked
from tests.api import Api
from tests.fleet.servers import Postgres
from tests.sharding.wires import Wire
from tests.waiting import until
from tests.world import cli


class Command:
    """One that runs until it is stopped. It writes to files, so that it never waits for a reader."""

    def __init__(self, arguments, settings, log):
        variables = {f"CORRIDOR_{name.upper()}": str(value) for name, value in settings.items()}
        self.log, self._out = log, log.with_suffix(".out")
        with log.open("w") as err, self._out.open("w") as out:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "corridor", *arguments, "--json"],
                env=os.environ | variables,
                stdout=out,
                stderr=err,
            )

    async def ready(self):
        """What it prints once it is."""
        return json.loads(await until(lambda: self._read(self._out), lambda text: text.endswith("}\n")))

    async def logged(self, words, times=1):
        await until(lambda: self._read(self.log), lambda text: text.count(words) >= times)

    async def stop(self):
        self.process.terminate()
        assert await asyncio.to_thread(self.process.wait, 60) == 0, self.log.read_text()[-3000:]

    def kill(self):
        self.process.kill()
        self.process.wait()

    async def _read(self, file):
        assert self.process.poll() is None, self.log.read_text()[-3000:]
        return file.read_text()


class Company:
    def __init__(self, folder, cleanup, settings):
        self.folder, self.cleanup, self.servers = folder, cleanup, []
        self.settings = {"home": folder / "home", "lease_seconds": 2} | settings
        self._started = 0

    def add_server(self):
        empty = self.folder / "empty"
        if not empty.exists():
            with locked(self.folder / "lock") as lock:
                cluster.create(empty, find_binaries(None), lock)
        data = shutil.copytree(empty, self.folder / f"shard-{len(self.servers)}")
        self.servers.append(self.cleanup.enter_context(Postgres(data)))
        self.settings |= _at(dict(enumerate(self.servers)))

    async def start_sandbox(self, *, channels=2):
        options = f"--shards={len(self.servers)}", f"--channels={channels}", "--ledger-seconds=0.1"
        self.sandbox = self.start("sandbox", *options)
        self.horizon_url = (await self.sandbox.ready())["horizon_url"]

    def start(self, *arguments, **settings):
        self._started += 1
        log = self.folder / f"{self._started}-{arguments[0]}.log"
        command = Command(arguments, self.settings | settings, log)
        self.cleanup.callback(command.kill)
        return command

    def start_worker(self, wires=None, **settings):
        """`wires` are by shard. It reaches the other shards directly."""
        return self.start("worker", **_at(wires or {}), **settings)

    async def wire_to(self, shard):
        return await self.cleanup.enter_async_context(Wire(self.servers[shard].port).laid())

    async def serve(self, key, **settings):
        url = (await self.start("serve", "--port=0", **settings).ready())["url"]
        return Api(url, key, await self.cleanup.enter_async_context(aiohttp.ClientSession()))

    async def attempt(self, *arguments, **settings):
        return await cli(*arguments, "--json", **self.settings | settings)

    async def run(self, *arguments, **settings):
        return (await self.attempt(*arguments, **settings)).json

    async def customer(self, name, shard, amount=None):
        await self.run("customer", "create", name, f"--shard={shard}")
        if amount:
            await self.run("customer", "fund", name, amount)

    def url_of(self, shard):
        return _url(self.servers[shard])

    async def connect(self, shard):
        return await psycopg.AsyncConnection.connect(self.url_of(shard))

    async def sql(self, shard, statement):
        async with await self.connect(shard) as connection:
            return await (await connection.execute(statement)).fetchall()

    async def assert_reconciles(self):
        verified = (self.run("ledger", "verify", f"--shard={each}") for each in range(len(self.servers)))
        ran, *_ = await asyncio.gather(self.attempt("reconcile", "--full"), *verified)
        assert ran.status == 0, (ran.out and json.loads(ran.out)["breaks"][:5], ran.err)
        assert [each["status"] for each in ran.json["shards"]] == ["clean"] * len(self.servers)


@asynccontextmanager
async def new_company(folder, shards, *, channels=2, **settings):
    async with AsyncExitStack() as cleanup:
        company = Company(folder, cleanup, settings)
        for _ in range(shards):
            company.add_server()
        await company.start_sandbox(channels=channels)
        yield company


def _url(server):
    return f"postgresql://corridor@127.0.0.1:{server.port}/corridor"


def _at(servers):
    return {f"shards__{n}__database_url" if n else "database_url": _url(each) for n, each in servers.items()}
