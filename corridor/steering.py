"""What the bridge's errors mean for a saga."""

from collections.abc import Iterator
from contextlib import contextmanager

from bridge import Mismatch, MovementFailed, NotYet, Unavailable
from corridor.saga import ManualReviewError, StepFailed, Wait


@contextmanager
def steered_by_bridge() -> Iterator[None]:
    try:
        yield
    except NotYet as error:
        raise Wait(str(error), seconds=error.seconds, queued=not error.under_way) from error
    except Unavailable as error:
        raise Wait(f"an answer ({error})", seconds=error.retry_seconds) from error
    except MovementFailed as error:
        raise StepFailed(str(error)) from error
    except Mismatch as error:
        raise ManualReviewError(str(error)) from error
