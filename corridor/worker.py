"""The worker process: drives sagas, follows the network, watches payouts, and keeps channels up."""

import asyncio

import structlog

from bridge import Unavailable
from corridor.app import Corridor
from corridor.metrics.serving import watched_worker
from corridor.payouts.watching import keep_watching, look_at_those_due
from corridor.saga import Worker
from corridor.webhooks.delivering import deliver_those_due, keep_delivering

log = structlog.get_logger()


async def work(
    app: Corridor, *, until_idle: bool = False, stop: asyncio.Event | None = None, on_temporal: bool = False
) -> None:
    """Run until `stop` is set and the steps under way have drained, or until idle."""
    if on_temporal:
        raise NotImplementedError
    async with watched_worker(app), asyncio.TaskGroup() as tasks:
        for shard in app.shards.all:
            tasks.create_task(_work_on(shard, until_idle, stop or asyncio.Event()))


async def _work_on(app: Corridor, until_idle: bool, stop: asyncio.Event) -> None:
    bridge, worker = app.rails.bridge, Worker(app.engine)
    await app.rails.horizon.check_network()
    try:
        await bridge.follower.catch_up()
    except Unavailable as error:  # Sends will wait, but funded payouts can still be followed.
        log.warning("could not follow the network", cause=str(error))

    async def drain_when_stopped() -> None:
        await stop.wait()
        log.info("draining")
        bridge.drain()
        worker.stop()

    log.info("worker started")
    async with asyncio.TaskGroup() as tasks:
        beside = [
            tasks.create_task(bridge.follower.run(app.settings.deposit_poll_seconds)),
            tasks.create_task(bridge.channels.keep_up(app.settings.deposit_poll_seconds)),
            tasks.create_task(keep_watching(app)),
            tasks.create_task(keep_delivering(app)),
            tasks.create_task(drain_when_stopped()),
        ]
        if until_idle:  # It may be gone before the first round.
            await look_at_those_due(app)
        await worker.run(until_idle=until_idle)
        for task in beside:
            task.cancel()
    if until_idle:
        await deliver_those_due(app)
    log.info("worker stopped")
