"""Drives one claimed saga until it ends, waits, or needs a person. All of the engine's rules are here."""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic

import structlog
from structlog.contextvars import bind_contextvars

from corridor.saga.commits import is_passing
from corridor.saga.context import Services, StepContext
from corridor.saga.definition import Saga, Step
from corridor.saga.errors import (
    Cancelled,
    CompensationFailed,
    DeadlineExceeded,
    ManualReviewError,
    StaleLeaseError,
    StepFailed,
    Wait,
)
from corridor.saga.failures import describe, printable
from corridor.saga.lease import Lease
from corridor.saga.rulings import Ruling, Verdict
from corridor.saga.states import Status, StepStatus
from ledger import LedgerError
from ledger.batching import Write

log = structlog.get_logger()

# Is told the saga's kind, the step's name and the seconds taken, after each attempt at a step or an undo.
Observer = Callable[[str, str, float], None]

_UNKNOWN_STEP_SECONDS = 5
_LONG_WAIT_SECONDS = 60
_CALL_OFF = """
    update sagas s set cancelled = 'a person called it off', stop_at = 'epoch'
    from jsonb_to_recordset(%s) c (id uuid) where s.id = c.id
"""


@dataclass(frozen=True)
class Retries:
    undo_attempts: int = 5
    first_seconds: float = 0.5
    most_seconds: float = 60

    def pause(self, attempts: int) -> float:
        longest = min(self.first_seconds * 2.0 ** min(attempts - 1, 30), self.most_seconds)
        return random.uniform(longest / 2, longest)  # Sagas that failed together should not return together.


class Driver(Generic[Services]):
    """Every failure ends the lease, so that what follows begins from the journal, not from memory."""

    def __init__(
        self,
        saga: Saga[Services],
        lease: Lease,
        services: Services,
        retries: Retries,
        observers: Sequence[Observer] = (),
    ) -> None:
        self._saga = saga
        self._lease = lease
        self._services = services
        self._retries = retries
        self._observers = observers

    async def create(self, writes: Sequence[Write]) -> None:
        """Store a new saga, together with its first step if that is `at_start`."""
        first = self._saga.steps[self._lease.plan[0]]
        if first.at_start:
            context = StepContext(self._lease, first.name, self._services)
            context.write(*writes)
            await self._complete(first, context, await first.run(context), wake_in=0)
        else:
            await self._lease.commit(writes=writes, wake_in=0)

    async def advance(self) -> None:
        """Make one attempt at the next step or undo, and commit what came of it."""
        lease = self._lease
        if missing := [name for name in lease.plan if name not in self._saga.steps]:
            # During a deployment, another worker is of the version that it was begun under.
            waiting_for = f"a worker whose version has the step {missing[0]}"
            await lease.commit(wake_in=_UNKNOWN_STEP_SECONDS, waiting_for=waiting_for)
            return
        undoing, step = lease.undoing, self._present_step()
        bind_contextvars(step=step.name)
        try:
            if undoing:
                await self._undo(step)
            elif self._status_of(step) is StepStatus.SETTLING:
                await self._settle(step)
            elif self._seconds_left(step) == 0:
                why = (
                    Cancelled(lease.cancelled) if lease.cancelled else DeadlineExceeded("its deadline passed")
                )
                await self._give_up(step, why)
            else:
                await self._run(step)
        except StaleLeaseError:
            raise
        except Wait as wait:
            log.debug("waiting", waiting_for=wait.waiting_for)
            seconds = min(wait.seconds, self._seconds_left(step))
            if seconds > _LONG_WAIT_SECONDS:  # To a whole second, so that they come due in batches.
                seconds -= (lease.now() + seconds) % 1
            await lease.commit(wake_in=seconds, waiting_for=printable(wait.waiting_for), queued=wait.queued)
        except ManualReviewError as error:
            await self._review(step, error)
        except Exception as error:
            if is_passing(error):  # Our own database's trouble is no failure of the step's.
                await lease.commit(wake_in=self._retries.pause(1), waiting_for="the database")
            else:
                await (self._undo_failed if undoing else self._run_failed)(step, error)

    async def rule(self, decide: Callable[[StepContext[Services]], Awaitable[Ruling]]) -> None:
        """Commit a person's ruling on the step that asked for one, with all that `decide` gathers."""
        step = self._present_step()
        context = StepContext(self._lease, step.name, self._services)
        ruling = await decide(context)
        if ruling.verdict is Verdict.STOP:
            context.write(Write(_CALL_OFF, {"id": self._lease.id}))
        gathered: dict[str, Any] = {
            "state": ruling.state,
            "entries": context.entries,
            "writes": context.writes,
        }
        if self._lease.undoing:
            if ruling.verdict is not Verdict.RESUME:
                raise ValueError("an undo can only be resumed")
            await self._lease.commit(step.name, status=Status.COMPENSATING, attempts=0, wake_in=0, **gathered)
        elif ruling.verdict is Verdict.COMPLETE:
            await self._complete(step, context, ruling.result, wake_in=0, state=ruling.state)
        elif step.retry_only and ruling.verdict is not Verdict.RESUME:
            raise ValueError(f"step {step.name} is past the point of no return")
        elif ruling.verdict is Verdict.FAIL:
            await self._fail(step, self._lease.error, **gathered)
        else:
            await self._lease.commit(
                step.name,
                StepStatus.RUNNING,
                status=Status.RUNNING,
                error={},
                attempts=0,
                wake_in=0,
                **gathered,
            )

    async def _run(self, step: Step[Services]) -> None:
        if step.outside and self._status_of(step) is StepStatus.PENDING:
            await self._lease.commit(step.name, StepStatus.RUNNING)
        await self._complete(step, *await self._attempt(step, step.run))

    async def _complete(
        self,
        step: Step[Services],
        context: StepContext[Services],
        result: Any,
        wake_in: float | None = None,
        state: dict[str, Any] | None = None,
    ) -> None:
        last = step.name == self._lease.plan[-1]
        await self._lease.commit(
            step.name,
            StepStatus.COMPLETED,
            state=state,
            result=result,
            error={},
            status=Status.COMPLETED if last else Status.RUNNING,
            attempts=0,
            wake_in=None if last else wake_in,
            entries=context.entries,
            writes=context.writes,
        )

    async def _run_failed(self, step: Step[Services], error: Exception) -> None:
        refused = isinstance(error, StepFailed | LedgerError)
        status = self._status_of(step)
        must_go_on = step.retry_only or status is StepStatus.SETTLING
        if must_go_on or (not refused and self._lease.attempts < step.retries):
            await self._retry(step, error)
        elif status is StepStatus.FINISHING:
            await self._review(step, error)
        else:
            await self._give_up(step, error)

    async def _give_up(self, step: Step[Services], error: Exception) -> None:
        log.warning("step given up", error=type(error).__name__)
        if not step.outside:
            await self._fail(step, describe(error, step.name))
            return
        # Unknown is not failed: nothing is undone until the effect is settled. That holds even for a step
        # that has not begun, since a restored database may have forgotten that it had.
        await self._lease.commit(
            step.name, StepStatus.SETTLING, step_error=describe(error, step.name), attempts=0, wake_in=0
        )

    async def _settle(self, step: Step[Services]) -> None:
        if step.settle is None:
            raise ManualReviewError(f"this version of Corridor cannot settle step {step.name}")
        context, happened = await self._attempt(step, step.settle)
        if happened:
            await self._lease.commit(
                step.name, StepStatus.FINISHING, attempts=0, entries=context.entries, writes=context.writes
            )
        else:
            error = self._lease.steps[step.name].error
            await self._fail(step, error, entries=context.entries, writes=context.writes)

    async def _fail(self, step: Step[Services], error: dict[str, str] | None, **gathered: Any) -> None:
        unwinds = bool(self._to_undo())
        await self._lease.commit(
            step.name,
            StepStatus.FAILED,
            step_error=error,
            status=Status.COMPENSATING if unwinds else Status.ABORTED,
            error=error,
            attempts=0,
            wake_in=0 if unwinds else None,
            **gathered,
        )

    async def _undo(self, step: Step[Services]) -> None:
        if step.undo is None:
            raise ManualReviewError(f"step {step.name} has no undo")
        context, _ = await self._attempt(step, step.undo)
        await self._lease.commit(
            step.name,
            StepStatus.COMPENSATED,
            status=Status.COMPENSATED if len(self._to_undo()) == 1 else Status.COMPENSATING,
            attempts=0,
            entries=context.entries,
            writes=context.writes,
        )

    async def _undo_failed(self, step: Step[Services], error: Exception) -> None:
        if self._lease.attempts + 1 < self._retries.undo_attempts:
            await self._retry(step, error)
        else:
            log.error("undo keeps failing; the saga is stuck", error=type(error).__name__)
            failure = describe(CompensationFailed(error, step.name), step.name)
            await self._lease.commit(
                step.name, step_error=failure, status=Status.STUCK, waiting_for="a person"
            )

    async def _retry(self, step: Step[Services], error: Exception) -> None:
        attempts = self._lease.attempts + 1
        log.warning("attempt failed", attempts=attempts, error=type(error).__name__)
        await self._lease.commit(
            attempts=attempts,
            wake_in=min(self._retries.pause(attempts), self._seconds_left(step)),
            waiting_for=f"a retry of {step.name}, after: {describe(error, step.name)['message']}",
        )

    async def _review(self, step: Step[Services], error: Exception) -> None:
        log.warning("manual review needed")
        described = describe(error, step.name)
        await self._lease.commit(
            step.name,
            None if self._lease.undoing else StepStatus.MANUAL_REVIEW,
            step_error=described,
            status=Status.MANUAL_REVIEW,
            error=self._lease.error or described,  # The error that began an unwinding is kept.
            waiting_for="a person",
        )

    async def _attempt(
        self, step: Step[Services], action: Callable[[StepContext[Services]], Awaitable[Any]]
    ) -> tuple[StepContext[Services], Any]:
        context = StepContext(self._lease, step.name, self._services)
        began = time.monotonic()
        try:
            return context, await (self._in_time(step, action(context)) if step.outside else action(context))
        finally:
            for observe in self._observers:
                observe(self._lease.kind, step.name, time.monotonic() - began)

    async def _in_time(self, step: Step[Services], action: Awaitable[Any]) -> Any:
        timeout = asyncio.timeout(min(step.timeout_seconds, self._seconds_left(step)))
        try:
            async with timeout:
                return await action
        except TimeoutError:
            if timeout.expired() and self._lease.status is Status.RUNNING:
                raise Wait(f"{step.name} to be resumed after a timeout", seconds=0) from None
            raise

    def _status_of(self, step: Step[Services]) -> StepStatus:
        record = self._lease.steps.get(step.name)
        return record.status if record else StepStatus.PENDING

    def _seconds_left(self, step: Step[Services]) -> float:
        """Until the saga must be stopped. One that can only go forward, or only back, never is."""
        can_stop = not step.retry_only and self._status_of(step) in (StepStatus.PENDING, StepStatus.RUNNING)
        if self._lease.stop_at is None or not can_stop:
            return math.inf
        return max(self._lease.stop_at - self._lease.now(), 0)

    def _present_step(self) -> Step[Services]:
        if self._lease.undoing:
            return self._to_undo()[-1]
        steps = (self._saga.steps[name] for name in self._lease.plan)
        return next(step for step in steps if self._status_of(step) is not StepStatus.COMPLETED)

    def _to_undo(self) -> list[Step[Services]]:
        steps = (self._saga.steps[name] for name in self._lease.plan)
        return [step for step in steps if step.undo and self._status_of(step) is StepStatus.COMPLETED]
