"""The statuses of sagas and steps, and the one table of allowed transitions."""

from enum import StrEnum


class Status(StrEnum):
    RUNNING = "running"
    COMPENSATING = "compensating"
    COMPLETED = "completed"
    COMPENSATED = "compensated"
    ABORTED = "aborted"
    MANUAL_REVIEW = "manual_review"
    STUCK = "stuck"


# The migration loads this into `saga_transitions`, so that the database rejects the rest too.
TRANSITIONS: dict[Status, frozenset[Status]] = {
    Status.RUNNING: frozenset({Status.COMPLETED, Status.COMPENSATING, Status.ABORTED, Status.MANUAL_REVIEW}),
    Status.COMPENSATING: frozenset({Status.COMPENSATED, Status.STUCK, Status.MANUAL_REVIEW}),
    Status.MANUAL_REVIEW: frozenset({Status.RUNNING, Status.COMPLETED, Status.COMPENSATING, Status.ABORTED}),
    Status.STUCK: frozenset({Status.COMPENSATING}),
    Status.COMPLETED: frozenset(),
    Status.COMPENSATED: frozenset(),
    Status.ABORTED: frozenset(),
}

ACTIVE = frozenset({Status.RUNNING, Status.COMPENSATING})
FOR_A_PERSON = frozenset({Status.MANUAL_REVIEW, Status.STUCK})


class StepStatus(StrEnum):
    PENDING = "pending"  # Not reached yet. Shown, never stored.
    RUNNING = "running"
    SETTLING = "settling"  # It failed, and its outside effect is being cancelled or found.
    FINISHING = "finishing"  # The effect was found, so the step can now only go forward.
    MANUAL_REVIEW = "manual_review"
    COMPLETED = "completed"
    FAILED = "failed"
    COMPENSATED = "compensated"
