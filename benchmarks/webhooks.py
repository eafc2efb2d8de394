"""Webhooks from a backlog, by one worker, to a receiver in a process of its own.

First alone, then beside an endpoint that refuses and one that hangs, each with a long backlog.
"""

import argparse
import asyncio
import multiprocessing
import socket
import tempfile
import time
from pathlib import Path

import uvloop
from aiohttp import web

from corridor import logs
from corridor.app import Corridor, open_corridor, open_database
from corridor.database import schema
from corridor.operators.decisions import decide
from corridor.settings import TESTNET, Settings
from corridor.webhooks.actions import CreateEndpoint
from corridor.webhooks.delivering import keep_delivering
from corridor.webhooks.feed import publish
from corridor.webhooks.views import list_deliveries
from ledger.batching import run_alone

_EMIT = """
    insert into events (saga_id, type, data)
    select gen_random_uuid(), :type, jsonb_build_object('key', n, 'reference', repeat(md5(n::text), 2))
    from generate_series(1, :count) n returning id
"""
_DELIVERED = "select count(*) from webhook_deliveries where endpoint_id = :id and status = 'delivered'"


def receive(listener: socket.socket) -> None:
    async def answer(request: web.Request) -> web.Response:
        await request.read()
        if request.path == "/hangs":
            await asyncio.Event().wait()
        return web.Response(status=503 if request.path == "/refuses" else 200)

    receiver = web.Application()
    receiver.router.add_post("/{any}", answer)
    web.run_app(receiver, sock=listener, print=None, access_log=None, loop=uvloop.new_event_loop())


async def measure(app: Corridor, endpoint: str, count: int) -> float:
    """From the outbox to the delivery log."""
    ((before,),) = await run_alone(app.database, _DELIVERED, id=endpoint)
    await run_alone(app.database, _EMIT, type="payout.delivered", count=count)
    began = time.perf_counter()
    worker = asyncio.create_task(keep_delivering(app))
    while (await list_deliveries(app, endpoint, status="pending", limit=1)).data:  # noqa: ASYNC110
        await asyncio.sleep(0.1)
    seconds = time.perf_counter() - began
    worker.cancel()
    await asyncio.wait([worker])
    if await run_alone(app.database, _DELIVERED, id=endpoint) != [(before + count,)]:
        raise RuntimeError("the run was wrong: not every event was delivered")
    return count / seconds


async def run(home: Path, url: str, events: int, backlog: int) -> None:
    keys = {"hash_key": "h" * 32, "recipient_key": "r" * 32, "network_passphrase": TESTNET}
    settings = Settings(home=home, webhooks={"allowed_networks": ["127.0.0.1"]}, **keys)
    async with open_database(settings) as database:
        await schema.migrate(database)
        async with open_corridor(settings) as app:

            async def add(path: str, types: str) -> str:
                return (await decide(app, None, CreateEndpoint(url=url + path, types=[types]), "bench"))["id"]

            await run_alone(app.database, _EMIT, type="payout.delivered", count=backlog)
            began = time.perf_counter()
            await publish(app)
            print(f"  published, no endpoint   {backlog / (time.perf_counter() - began):6.0f} a second")
            good = await add("/answers", "payout.*")
            print(f"  delivered, alone         {await measure(app, good, events):6.0f} a second")
            for path in ("/refuses", "/hangs"):
                await add(path, "transfer.*")
            await run_alone(app.database, _EMIT, type="transfer.completed", count=backlog)
            await publish(app)
            print(f"  beside two dead ones     {await measure(app, good, events):6.0f} a second")


def main(events: int, backlog: int) -> None:
    logs.configure("warning")
    print(f"\nWebhooks: {events} events; each dead endpoint has a backlog of {backlog}")
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        receiver = multiprocessing.get_context("spawn").Process(target=receive, args=(listener,))
        receiver.start()
        try:
            uvloop.run(run(Path(folder), f"http://127.0.0.1:{listener.getsockname()[1]}", events, backlog))
        finally:
            receiver.kill()
            receiver.join()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=20_000)
    parser.add_argument("--backlog", type=int, default=200_000)
    main(**vars(parser.parse_args()))
