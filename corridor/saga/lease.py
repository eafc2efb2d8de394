"""One claim on one saga: its journal as last committed, and the fenced way to add to it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from corridor.saga.commits import Commit, Committer, is_passing
from corridor.saga.errors import StaleLeaseError
from corridor.saga.states import ACTIVE, TRANSITIONS, Status, StepStatus
from ledger import Entry
from ledger.batching import Write


@dataclass(slots=True)
class StepRecord:
    status: StepStatus
    state: dict[str, Any] = field(default_factory=dict)
    result: Any = None
    error: dict[str, str] | None = None


@dataclass(slots=True)
class Lease:
    committer: Committer
    token: str
    id: str
    kind: str
    plan: list[str]
    input: Any
    status: Status = Status.RUNNING
    attempts: int = 0
    error: dict[str, str] | None = None
    steps: dict[str, StepRecord] = field(default_factory=dict)
    stop_at: float | None = None  # Its deadline, or when it was cancelled, as `now` counts.
    cancelled: str | None = None  # Why.
    clock_offset: float = 0
    stored: bool = True  # False until the commit that creates the saga.
    held: bool = True
    commits: int = 0
    acknowledged: int = 0

    def now(self) -> float:
        return time.monotonic() + self.clock_offset

    @property
    def undoing(self) -> bool:
        return any(step.status is StepStatus.FAILED for step in self.steps.values())

    async def commit(
        self,
        step: str | None = None,
        step_status: StepStatus | None = None,
        *,
        state: dict[str, Any] | None = None,
        result: Any = None,
        step_error: dict[str, str] | None = None,
        status: Status | None = None,
        attempts: int | None = None,
        error: dict[str, str] | None = None,
        wake_in: float | None = None,
        waiting_for: str | None = None,
        queued: bool = False,
        entries: Sequence[Entry] = (),
        writes: Sequence[Write] = (),
    ) -> None:
        """Write a change to the saga and one of its steps; what is left out stays as it is.

        An empty `error` clears it. The lease ends with `wake_in`, or with a status that no worker acts on.
        """
        if not self.held:
            raise StaleLeaseError(f"the lease on saga {self.id} has ended")
        status = status or self.status
        if status is not self.status and status not in TRANSITIONS[self.status]:
            raise ValueError(f"a saga cannot go from {self.status} to {status}")
        attempts = self.attempts if attempts is None else attempts
        error = self.error if error is None else error or None
        keeps = status in ACTIVE and wake_in is None
        self.commits += 1

        saga_row: tuple[object, ...]
        saga_row = (
            self.id,
            self.token,
            self.commits,
            status,
            attempts,
            error,
            keeps,
            wake_in,
            waiting_for,
            queued,
        )
        if not self.stored:
            saga_row += (self.kind, self.plan, self.input, self.stop_at and self.stop_at - self.now())
        step_row = None
        if step is not None:
            record = self.steps.get(step) or StepRecord(StepStatus.RUNNING)
            step_status = step_status or record.status
            step_row = (self.id, step, step_status, state or None, result, step_error)

        number, creates = self.commits, not self.stored
        commit = Commit(
            self.id, self.token, number, self.acknowledged, creates, saga_row, step_row, entries, writes
        )
        try:
            await self.committer.submit(commit)
        except StaleLeaseError:
            self.held = False
            raise
        except Exception as failure:
            if self.stored and is_passing(failure):
                # It may or may not be written. Only a new claim can read which.
                self.held = False
                raise StaleLeaseError(f"the database was out of reach for saga {self.id}") from failure
            raise

        self.status, self.attempts, self.error = status, attempts, error
        self.held, self.stored, self.acknowledged = keeps, True, number
        if step is not None and step_status is not None:
            record.status = step_status
            record.state |= state or {}
            record.result = record.result if result is None else result
            record.error = step_error or record.error
            self.steps[step] = record
