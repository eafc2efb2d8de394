"""One workflow for each saga: give it a turn, sleep for as long as that says, and again until it rests.

It holds nothing that the journal does not, so it may be lost, ended or begun again at any time.
"""

from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from corridor.temporal.news import News, Next

TURN = "corridor.turn"
HEARTBEAT_SECONDS = 10
MOST_EVENTS = 200

_LONGEST_TURN = timedelta(days=1)
_FOR_EVER = RetryPolicy(maximum_interval=timedelta(seconds=5))


def for_new_work(queue: str) -> str:
    """A queue of its own, so that a backlog cannot crowd out the work that it waits for."""
    return f"{queue}-new"


@workflow.defn(name="corridor.saga", sandboxed=False)
class SagaWorkflow:
    @workflow.init
    def __init__(self, saga_id: str, queued: bool) -> None:
        self._queued = queued
        self._woken = self._overtaken = False

    @workflow.run
    async def run(self, saga_id: str, queued: bool) -> None:
        while not _is_long():
            seconds = await self._turn(saga_id)
            if seconds is None and not self._woken:
                return
            if seconds and not self._woken:
                with suppress(TimeoutError):
                    await workflow.wait_condition(lambda: self._woken, timeout=seconds)
        workflow.continue_as_new(args=[saga_id, self._queued])

    @workflow.signal
    def wake(self, news: News) -> None:
        self._woken, self._queued = True, news.queued
        self._overtaken |= news.taken_away

    async def _turn(self, saga_id: str) -> float | None:
        self._woken = self._overtaken = False
        queue = workflow.info().task_queue
        turn = workflow.start_activity(
            TURN,
            saga_id,
            result_type=Next,
            task_queue=for_new_work(queue) if self._queued else queue,
            start_to_close_timeout=_LONGEST_TURN,
            heartbeat_timeout=timedelta(seconds=HEARTBEAT_SECONDS),
            retry_policy=_FOR_EVER,
        )
        # A turn that has been fenced out may hang on in its step, and is not waited for.
        await workflow.wait_condition(lambda: turn.done() or self._overtaken or _is_long(2))
        if not turn.done():
            return 0
        following: Next = turn.result()
        self._queued = following.queued
        return following.seconds


def _is_long(times: int = 1) -> bool:
    return workflow.info().get_current_history_length() > times * MOST_EVENTS
