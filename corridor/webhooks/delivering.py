"""A worker's deliveries. Any number of workers can share them, and one that dies loses none.

Each endpoint has places of its own, so none waits for another. One statement a round records all the
attempts that have ended, and leases as many deliveries as there are free places.
"""

import asyncio
import math
import random
import time
from collections import Counter, deque
from contextlib import suppress

import orjson
import structlog
from sqlalchemy.exc import SQLAlchemyError

from corridor.app import Corridor
from corridor.company_rows import level_copies
from corridor.plain import Json
from corridor.webhooks.endpoints import secret_of
from corridor.webhooks.feed import publish, publish_some
from corridor.webhooks.posting import Attempt, Poster
from corridor.webhooks.targets import Targets
from corridor.webhooks.upkeep import keep_pruning
from ledger.batching import run_alone

log = structlog.get_logger()

_POLL_SECONDS = 0.2
_IDLE_SECONDS = 1  # Without endpoints, or without a database.
_REST_SECONDS = 1
_GRACE_SECONDS = 2
_JITTER = 0.2

_ROUND = "select webhook_round(cast(:ended as jsonb), cast(:wanted as jsonb))"
_GIVE_BACK = """
    update webhook_deliveries d set due_at = d.created_at
    from jsonb_to_recordset(cast(:held as jsonb)) h (id bigint, lease timestamptz)
    where d.id = h.id and d.due_at is not distinct from h.lease returning d.id
"""


async def keep_delivering(shard: Corridor) -> None:
    """Until cancelled."""
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(keep_pruning(shard))
        await Courier(shard, rest_seconds=_REST_SECONDS).run(until_idle=False)


async def deliver_those_due(shard: Corridor) -> None:
    """An endpoint is left for later once all its places have failed, however long its backlog."""
    await level_copies(shard, "webhook_endpoints")
    await publish(shard)
    await Courier(shard, rest_seconds=math.inf).run(until_idle=True)


class Courier:
    """A place rests after a failure, so that a dead endpoint with a long backlog costs little."""

    def __init__(self, shard: Corridor, *, rest_seconds: float) -> None:
        self._shard = shard
        self._settings = shard.settings.webhooks
        self._rest_seconds = rest_seconds
        self._poster = Poster(Targets(shard.settings), timeout_seconds=self._settings.timeout_seconds)
        self._under_way: dict[asyncio.Task[Attempt], Json] = {}
        self._resting: deque[tuple[float, str]] = deque()  # Until when, and whose.
        self._ended: list[Json] = []  # Not yet recorded.
        self._nudge = asyncio.Event()
        self._publish_at = 0.0
        self._stopping = False

    async def run(self, *, until_idle: bool) -> None:
        rounds = asyncio.create_task(self._rounds(until_idle))
        try:
            await asyncio.shield(rounds)  # A round that is cut off would leave its leases to run out.
        finally:
            self._stopping = True
            self._nudge.set()
            try:
                with suppress(TimeoutError, SQLAlchemyError):
                    async with asyncio.timeout(2 * _GRACE_SECONDS):
                        await rounds
                        await self._hand_over()
            finally:
                for task in self._under_way:
                    task.cancel()
                await self._poster.close()

    async def _rounds(self, until_idle: bool) -> None:
        while not self._stopping:
            self._nudge.clear()
            try:
                pause = await self._round()
            except SQLAlchemyError as error:
                if until_idle:
                    raise
                log.warning("could not deliver webhooks", error=type(error).__name__)
                pause = _IDLE_SECONDS
            if until_idle and not (self._under_way or self._nudge.is_set()):
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._nudge.wait()

    async def _round(self) -> float:
        """Returns the seconds to the next one, unless an attempt ends sooner."""
        now, behind = time.monotonic(), False
        if now >= self._publish_at:
            behind = await publish_some(self._shard)
            self._publish_at = now if behind else now + _POLL_SECONDS / 2
        while self._resting and self._resting[0][0] <= now:
            self._resting.popleft()
        signed_at = await self._shard.engine.now()
        answer = await self._exchange(self._settings.at_once)
        for each in answer["taken"]:
            secrets = [secret_of(self._shard, each["endpoint"], salt) for salt in each["salts"]]
            task = asyncio.create_task(self._poster.post(each["url"], each["event"], secrets, signed_at))
            task.add_done_callback(self._finished)
            self._under_way[task] = each
        if behind:
            return 0
        return _POLL_SECONDS if answer["any_endpoint"] else _IDLE_SECONDS

    async def _exchange(self, at_once: int) -> Json:
        busy = Counter(each["endpoint"] for each in self._under_way.values())
        busy.update(endpoint for _, endpoint in self._resting)
        lease_seconds = self._settings.timeout_seconds + self._shard.settings.lease_seconds
        wanted, count = {"at_once": at_once, "busy": busy, "lease_seconds": lease_seconds}, len(self._ended)
        ((answer,),) = await run_alone(
            self._shard.database, _ROUND, ended=_json(self._ended), wanted=_json(wanted)
        )
        del self._ended[:count]
        return dict(orjson.loads(answer))

    def _finished(self, task: asyncio.Task[Attempt]) -> None:
        if task.cancelled():
            return
        delivery, attempt = self._under_way.pop(task), task.result()
        status, wait = "delivered", None
        if attempt.cause:
            self._resting.append((time.monotonic() + self._rest_seconds, delivery["endpoint"]))
            if waits := self._settings.retry_seconds[delivery["failures"] :]:
                status = "pending"
                wait = max(waits[0] * random.uniform(1 - _JITTER, 1 + _JITTER), attempt.retry_after)
            else:
                status = "failed"
                about = {"delivery": delivery["id"], "endpoint": delivery["endpoint"], "cause": attempt.cause}
                log.warning("a webhook has failed for the last time", **about)
        logged = {"status": attempt.status, "cause": attempt.cause, "milliseconds": attempt.milliseconds}
        self._ended.append(_lease(delivery) | {"status": status, "wait": wait, "attempt": logged})
        self._nudge.set()

    async def _hand_over(self) -> None:
        """Give the attempts under way a moment, and let the next worker have the rest at once."""
        if self._under_way:
            _, unfinished = await asyncio.wait(self._under_way, timeout=_GRACE_SECONDS)
            for task in unfinished:
                task.cancel()
        if held := [_lease(each) for each in self._under_way.values()]:
            await run_alone(self._shard.database, _GIVE_BACK, held=_json(held))
        if self._ended:
            await self._exchange(0)


def _lease(delivery: Json) -> Json:
    return {"id": delivery["id"], "lease": delivery["lease"]}


def _json(value: object) -> str:
    return orjson.dumps(value).decode()
