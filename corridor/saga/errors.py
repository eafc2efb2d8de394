"""What a step raises to steer its saga, and what the engine raises to its callers."""


class StepFailed(Exception):
    """A definite refusal: do not retry, undo the completed steps."""


class Cancelled(StepFailed):
    """Somebody asked for the saga to be stopped and undone."""


class DeadlineExceeded(StepFailed):
    """The saga had not passed its point of no return by its deadline."""


class ManualReviewError(Exception):
    """Neither going on nor going back is safe: stop until a person decides."""


class Wait(Exception):
    """Give the worker back, and run the step again from its last checkpoint in `seconds`, or on a signal.

    Work under way is taken before new work. A saga that waits its turn for something scarce says
    `queued`, and is taken with the new work, so that it cannot crowd out whoever holds that thing.
    """

    def __init__(self, waiting_for: str, *, seconds: float, queued: bool = False) -> None:
        super().__init__(waiting_for)
        self.waiting_for = waiting_for
        self.seconds = seconds
        self.queued = queued


class StaleLeaseError(Exception):
    """This worker's lease on the saga is gone, and it can write nothing more."""


class CompensationFailed(Exception):
    """An undo kept failing, which leaves the saga `stuck`."""

    def __init__(self, cause: Exception, step: str) -> None:
        super().__init__(f"undoing {step} failed: {cause}")
        self.cause = cause
        self.step = step


class NotUnderReview(Exception):
    """The saga does not wait for a person, or has moved on since that person looked. Nothing was written."""


class SagaExists(Exception):
    """A saga with this id was started before. Nothing was written."""


class UnknownSaga(LookupError):
    """No saga has this id."""
