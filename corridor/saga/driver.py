"""Drives one claimed saga until it ends, waits, or needs a person. All of the engine's rules are here."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic

import structlog
from structlog.contextvars import bind_contextvars

from corridor.saga.commits import is_passing
from corridor.saga.context import Services, StepContext
from corridor.saga.definition import Saga, Step
from corridor.saga.errors import CompensationFailed, ManualReviewError, StaleLeaseError, StepFailed, Wait
from corridor.saga.lease import Lease
from corridor.saga.states import Status, StepStatus
from ledger import LedgerError
from ledger.batching import Write

log = structlog.get_logger()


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

    def __init__(self, saga: Saga[Services], lease: Lease, services: Services, retries: Retries) -> None:
        self._saga = saga
        self._lease = lease
        self._services = services
        self._retries = retries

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
            error = ManualReviewError(f"this version of Corridor has no step {missing[0]}")
            await lease.commit(status=Status.MANUAL_REVIEW, error=_describe(error, missing[0]))
            return
        undoing = lease.status is Status.COMPENSATING
        step = self._to_undo()[-1] if undoing else self._to_run()
        bind_contextvars(step=step.name)
        try:
            if undoing:
                await self._undo(step)
            elif self._status_of(step) is StepStatus.SETTLING:
                await self._settle(step)
            else:
                await self._run(step)
        except StaleLeaseError:
            raise
        except Wait as wait:
            log.debug("waiting", waiting_for=wait.waiting_for)
            await lease.commit(
                wake_in=wait.seconds, waiting_for=_printable(wait.waiting_for), queued=wait.queued
            )
        except ManualReviewError as error:
            await self._review(step, error)
        except Exception as error:
            if is_passing(error):  # Our own database's trouble is no failure of the step's.
                await lease.commit(wake_in=self._retries.pause(1), waiting_for="the database")
            else:
                await (self._undo_failed if undoing else self._run_failed)(step, error)

    async def _run(self, step: Step[Services]) -> None:
        if step.outside and self._status_of(step) is StepStatus.PENDING:
            await self._lease.commit(step.name, StepStatus.RUNNING)
        await self._complete(step, *await self._attempt(step, step.run))

    async def _complete(
        self, step: Step[Services], context: StepContext[Services], result: Any, wake_in: float | None = None
    ) -> None:
        last = step.name == self._lease.plan[-1]
        await self._lease.commit(
            step.name,
            StepStatus.COMPLETED,
            result=result,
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
        elif step.outside:
            # Unknown is not failed: nothing is undone until the effect is settled.
            log.warning("step failed; settling its effect", error=type(error).__name__)
            await self._lease.commit(
                step.name, StepStatus.SETTLING, step_error=_describe(error, step.name), attempts=0, wake_in=0
            )
        else:
            log.warning("step failed", error=type(error).__name__)
            await self._fail(step, _describe(error, step.name))

    async def _settle(self, step: Step[Services]) -> None:
        if step.settle is None:
            raise ManualReviewError(f"this version of Corridor cannot settle step {step.name}")
        context, happened = await self._attempt(step, step.settle)
        if happened:
            await self._lease.commit(
                step.name, StepStatus.FINISHING, attempts=0, entries=context.entries, writes=context.writes
            )
        else:
            await self._fail(step, self._lease.steps[step.name].error, context)

    async def _fail(
        self, step: Step[Services], error: dict[str, str] | None, settled: StepContext[Services] | None = None
    ) -> None:
        unwinds = bool(self._to_undo())
        await self._lease.commit(
            step.name,
            StepStatus.FAILED,
            step_error=error,
            status=Status.COMPENSATING if unwinds else Status.ABORTED,
            error=error,
            attempts=0,
            wake_in=0 if unwinds else None,
            entries=settled.entries if settled else (),
            writes=settled.writes if settled else (),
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
            failure = _describe(CompensationFailed(error, step.name), step.name)
            await self._lease.commit(
                step.name, step_error=failure, status=Status.STUCK, waiting_for="a person"
            )

    async def _retry(self, step: Step[Services], error: Exception) -> None:
        attempts = self._lease.attempts + 1
        log.warning("attempt failed", attempts=attempts, error=type(error).__name__)
        await self._lease.commit(
            attempts=attempts,
            wake_in=self._retries.pause(attempts),
            waiting_for=f"a retry of {step.name}, after: {_describe(error, step.name)['message']}",
        )

    async def _review(self, step: Step[Services], error: Exception) -> None:
        log.warning("manual review needed")
        undoing = self._lease.status is Status.COMPENSATING
        described = _describe(error, step.name)
        await self._lease.commit(
            step.name,
            None if undoing else StepStatus.MANUAL_REVIEW,
            step_error=described,
            status=Status.MANUAL_REVIEW,
            error=self._lease.error or described,  # The error that began an unwinding is kept.
            waiting_for="a person",
        )

    async def _attempt(
        self, step: Step[Services], action: Callable[[StepContext[Services]], Awaitable[Any]]
    ) -> tuple[StepContext[Services], Any]:
        context = StepContext(self._lease, step.name, self._services)
        if not step.outside:
            return context, await action(context)
        timeout = asyncio.timeout(step.timeout_seconds)
        try:
            async with timeout:
                return context, await action(context)
        except TimeoutError:
            if timeout.expired() and self._lease.status is Status.RUNNING:
                raise Wait(f"{step.name} to be resumed after a timeout", seconds=0) from None
            raise

    def _status_of(self, step: Step[Services]) -> StepStatus:
        record = self._lease.steps.get(step.name)
        return record.status if record else StepStatus.PENDING

    def _to_run(self) -> Step[Services]:
        steps = (self._saga.steps[name] for name in self._lease.plan)
        return next(step for step in steps if self._status_of(step) is not StepStatus.COMPLETED)

    def _to_undo(self) -> list[Step[Services]]:
        steps = (self._saga.steps[name] for name in self._lease.plan)
        return [step for step in steps if step.undo and self._status_of(step) is StepStatus.COMPLETED]


def _describe(error: Exception, step: str) -> dict[str, str]:
    # Only the first line: a database error goes on to quote its statement and rows.
    line = str(error).partition("\n")[0] or type(error).__name__
    return {"type": type(error).__name__, "message": _printable(line), "step": step}


def _printable(text: str) -> str:
    # The text may be a stranger's: PostgreSQL cannot store a NUL, and a terminal obeys an escape.
    return "".join(each if each.isprintable() else " " for each in text[:500])
