"""The worker process: drives sagas, follows the network, watches payouts, and keeps channels up."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec

import structlog
from sqlalchemy.exc import SQLAlchemyError

from bridge import Unavailable
from corridor.app import Corridor
from corridor.errors import CorridorError
from corridor.metrics.serving import watched_worker
from corridor.payouts.watching import keep_watching, look_at_those_due
from corridor.saga import Worker
from corridor.saga.commits import is_passing
from corridor.shard_upkeep import keep_shards_in_step
from corridor.shards import ShardDown
from corridor.webhooks.delivering import deliver_those_due, keep_delivering

log = structlog.get_logger()

_RETRY_SECONDS = 0.5
_IDLE_POLL_SECONDS = 0.05


async def work(
    app: Corridor, *, until_idle: bool = False, stop: asyncio.Event | None = None, on_temporal: bool = False
) -> None:
    """Run until `stop` is set and the steps under way have drained, or until every shard is idle."""
    await app.rails.horizon.check_network()
    new_worker = await _on_temporal(app) if on_temporal else lambda shard: Worker(shard.engine)
    loops = [_Loop(shard, new_worker, until_idle) for shard in app.shards.all]
    async with watched_worker(app), asyncio.TaskGroup() as tasks:
        for each in loops:
            tasks.create_task(each.run())
        stopped = tasks.create_task((stop or asyncio.Event()).wait())
        idle = tasks.create_task(_until_idle(loops)) if until_idle else None
        ended, waiting = await asyncio.wait(filter(None, [stopped, idle]), return_when="FIRST_COMPLETED")
        for task in waiting:
            task.cancel()
        for each in loops:
            each.stop(draining=stopped in ended)
    if idle in ended and idle and (down := idle.result()):
        raise ShardDown(*down, then=": the others are idle")


async def _on_temporal(app: Corridor) -> Callable[[Corridor], Worker]:
    if find_spec("temporalio") is None:
        raise CorridorError("--engine temporal needs temporalio: install Corridor with its `temporal` extra")
    from corridor.temporal.client import connect, queue_of
    from corridor.temporal.worker import TemporalWorker

    client = await connect(app.settings)
    return lambda shard: TemporalWorker(shard.engine, client, queue_of(shard))


async def _until_idle(loops: list["_Loop"]) -> list[int]:
    """Returns the shards that are down, once all the others are idle."""
    down: list[int] = []
    # A saga may start one on a shard that has just been asked, so several must be found idle twice running.
    needed, in_a_row = min(len(loops), 2), 0
    while in_a_row < needed:
        await asyncio.sleep(_RETRY_SECONDS if down else _IDLE_POLL_SECONDS)
        answers = await asyncio.gather(*(each.is_idle(down) for each in loops))
        before, down = down, [number for number, idle in enumerate(answers) if idle is None]
        in_a_row = in_a_row + 1 if False not in answers and down == before else 0
    return down


class _Loop:
    """The work on one shard. Whatever becomes of that shard's database, the other loops go on."""

    def __init__(self, shard: Corridor, new_worker: Callable[[Corridor], Worker], until_idle: bool) -> None:
        self._app = shard
        self._new_worker = new_worker
        self._until_idle = until_idle
        self._worker: Worker | None = None
        self._starting: asyncio.Task[None] | None = None
        self._stopping = False

    def stop(self, *, draining: bool) -> None:
        self._stopping = True
        if self._starting:
            self._starting.cancel()
        if self._worker:
            if draining:
                log.info("draining", shard=self._app.shard)
                self._app.rails.bridge.drain()
            self._worker.stop()

    async def is_idle(self, down: list[int]) -> bool | None:
        """None if the shard is down. A saga that says it waits for one of those `down` is not waited for."""

        async def ask(_: Corridor) -> bool:
            return self._worker is not None and await self._worker.is_idle([f"shard {n}" for n in down])

        try:
            return await self._app.shards.ask(self._app, ask)
        except ShardDown:
            return None
        except SQLAlchemyError:  # A lone shard is waited for, as in a failover.
            return False

    async def run(self) -> None:
        while not self._stopping:
            self._starting = asyncio.create_task(self._start_when_up())
            try:
                await asyncio.wait([self._starting])
            finally:
                self._starting.cancel()
            if not self._stopping:
                self._starting.result()
                try:
                    await self._work()
                except* SQLAlchemyError as errors:
                    if not all(map(is_passing, errors.exceptions)):
                        raise
                    log.warning("lost the database, and will begin again", shard=self._app.shard)
                self._worker = None

    async def _start_when_up(self) -> None:
        while True:
            try:
                return await self._app.shards.ask(self._app, lambda _: self._start(), seconds=None)
            except (ShardDown, SQLAlchemyError) as error:
                if isinstance(error, SQLAlchemyError) and not is_passing(error):
                    raise
            await asyncio.sleep(_RETRY_SECONDS)

    async def _start(self) -> None:
        try:
            await self._app.rails.bridge.follower.catch_up()
        except Unavailable as error:  # Sends will wait, but funded payouts can still be followed.
            log.warning("could not follow the network", cause=str(error))
        if self._until_idle:  # It may be gone before the first round.
            await look_at_those_due(self._app)

    async def _work(self) -> None:
        app, bridge = self._app, self._app.rails.bridge
        self._worker = self._new_worker(app)
        log.info("worker started", shard=app.shard)
        async with asyncio.TaskGroup() as tasks:
            beside = [
                tasks.create_task(bridge.follower.run(app.settings.deposit_poll_seconds)),
                tasks.create_task(bridge.channels.keep_up(app.settings.deposit_poll_seconds)),
                tasks.create_task(keep_watching(app)),
                tasks.create_task(keep_delivering(app)),
                tasks.create_task(keep_shards_in_step(app)),
            ]
            await self._worker.run()
            for task in beside:
                task.cancel()
        if self._until_idle:
            with suppress(ShardDown):
                await app.shards.ask(app, lambda _: self._finish(), seconds=None)
        log.info("worker stopped", shard=app.shard)

    async def _finish(self) -> None:
        if len(self._app.shards.all) > 1:  # Another shard's settlement may have just landed here.
            with suppress(Unavailable):
                await self._app.rails.bridge.follower.catch_up()
        await deliver_those_due(self._app)
