"""A worker whose sagas are handed out by Temporal. It claims, drives and drains them as any other does."""

import asyncio
from collections import deque
from contextlib import suppress
from datetime import timedelta
from typing import Any

import structlog
import temporalio.worker
from sqlalchemy.exc import SQLAlchemyError
from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError

from corridor.errors import CorridorError
from corridor.saga import Engine, Worker
from corridor.saga.states import ACTIVE
from corridor.temporal.news import News, Next, next_turn, take_news
from corridor.temporal.workflow import HEARTBEAT_SECONDS, TURN, SagaWorkflow, for_new_work

log = structlog.get_logger()

_CALL_SECONDS = 5
_CALLS_AT_ONCE = 25
_CLOSING_SECONDS = 2


class TemporalWorker(Worker):
    """A saga that is `overdue_seconds` late is taken to be unknown to Temporal."""

    def __init__(
        self, engine: Engine[Any], client: Client, queue: str, *, overdue_seconds: float = 10, **options: Any
    ) -> None:
        super().__init__(engine, **options)
        self._client = client
        self._queue = queue
        self._overdue_seconds = overdue_seconds
        self._untold: dict[str, News] = {}
        self._ended: deque[str] = deque(maxlen=100)
        self._pollers = [self._poller(queue, SagaWorkflow), self._poller(for_new_work(queue))]
        self._leaving: list[asyncio.Task[None]] = []

    def stop(self) -> None:
        super().stop()
        if self._driving:  # The drain takes a while, and all that comes meanwhile should go to other workers.
            self._stop_polling()

    async def run(self, *, until_idle: bool = False) -> None:
        polling = [asyncio.create_task(each.run()) for each in self._pollers]
        for each in polling:
            each.add_done_callback(lambda _: self.stop())
        try:
            await super().run(until_idle=until_idle)
            if not self._leaving:
                await self._let_workflows_end()
        finally:
            self.stop()
            self._stop_polling()
            # While Temporal is out of reach its pollers cannot take their leave, and nothing depends on that.
            await asyncio.wait(polling, timeout=_CALL_SECONDS)
            for each in [*self._leaving, *polling]:
                each.cancel()
        for each in polling:
            if each.done() and (error := each.exception()):
                raise CorridorError(f"Temporal turned the worker away: {error}")

    def _stop_polling(self) -> None:
        self._leaving = self._leaving or [asyncio.create_task(each.shutdown()) for each in self._pollers]

    def _poller(self, queue: str, *workflows: type) -> temporalio.worker.Worker:
        return temporalio.worker.Worker(
            self._client,
            task_queue=queue,
            workflows=workflows,
            activities=[self._turn],
            max_concurrent_activities=(self._concurrency + 1) // 2,
            max_concurrent_workflow_tasks=min(self._concurrency + 1, 100),
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            graceful_shutdown_timeout=timedelta(seconds=self._drain_seconds + _CLOSING_SECONDS),
        )

    async def _dispatch(self) -> float | None:
        try:
            self._untold = self._untold or await take_news(self._engine, self._overdue_seconds)
        except SQLAlchemyError as error:
            log.warning("could not look for sagas", error=type(getattr(error, "orig", error)).__name__)
        while self._untold and not self._stopping:
            some = list(self._untold)[:_CALLS_AT_ONCE]
            if failure := next(filter(None, await asyncio.gather(*map(self._tell, some))), None):
                log.warning(
                    "could not tell Temporal of sagas", sagas=len(self._untold), error=failure.status.name
                )
                break
        return None

    async def _tell(self, saga_id: str) -> RPCError | None:
        news = self._untold[saga_id]
        try:
            await self._client.start_workflow(
                SagaWorkflow.run,
                args=[saga_id, news.queued],
                id=self._workflow_id(saga_id),
                task_queue=self._queue,
                start_signal="wake",
                start_signal_args=[news],
                rpc_timeout=timedelta(seconds=_CALL_SECONDS),
            )
        except RPCError as error:
            return error
        del self._untold[saga_id]
        return None

    @activity.defn(name=TURN)
    async def _turn(self, saga_id: str) -> Next:
        try:
            following = await self._take_and_drive(saga_id)
        except asyncio.CancelledError:
            pass  # Temporal has given the turn up.
        except Exception as error:
            kind = type(getattr(error, "orig", error)).__name__
            log.warning("could not give a saga its turn", saga_id=saga_id, error=kind)
        else:
            if following.seconds is None:
                self._ended.append(saga_id)
            return following
        # Raised out here, or the history would get the error's text as its cause.
        raise ApplicationError("see the worker's log", category=ApplicationErrorCategory.BENIGN)

    async def _take_and_drive(self, saga_id: str) -> Next:
        leases = [] if self._stopping else (await self._engine.claims.take(1, only=saga_id))[0]
        for lease in leases:
            if self._stopping:  # The drain began meanwhile, and knows nothing of this one.
                self._engine.claims.forget(lease)
                await self._engine.claims.give_back(leases)
                break
            # The step is the worker's and not the activity's: it goes on if Temporal gives the turn up.
            driving = self._drive(lease)
            while not (await asyncio.wait([driving], timeout=HEARTBEAT_SECONDS / 4))[0]:
                activity.heartbeat()
            if lease.status not in ACTIVE:
                return Next(None, False)
        following = await next_turn(self._engine, saga_id, had_one=bool(leases))
        # A saga that is being given back is still leased, and must not sleep until that lease would end.
        return Next(1, following.queued) if self._stopping and following.seconds is not None else following

    async def _let_workflows_end(self) -> None:
        """Or the last few would show as running until another worker comes."""
        handles = [self._client.get_workflow_handle(self._workflow_id(each)) for each in self._ended]
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_SECONDS):
                await asyncio.gather(*(each.result() for each in handles), return_exceptions=True)

    def _workflow_id(self, saga_id: str) -> str:
        return f"{self._queue}/{saga_id}"
