"""An error as the journal keeps it, and as it is raised again for a caller in another process."""

import inspect
import sys
from contextlib import suppress
from typing import NoReturn

from corridor.saga.errors import CompensationFailed, ManualReviewError, StepFailed
from corridor.saga.states import Status, StepStatus
from corridor.saga.views import SagaView


def describe(error: Exception, step: str) -> dict[str, str]:
    kind = type(error)
    # Only the first line: a database error goes on to quote its statement and rows.
    line = str(error).partition("\n")[0] or kind.__name__
    return {"type": kind.__name__, "module": kind.__module__, "message": printable(line), "step": step}


def printable(text: str) -> str:
    # The text may be a stranger's: PostgreSQL cannot store a NUL, and a terminal obeys an escape.
    return "".join(each if each.isprintable() else " " for each in text[:500])


def raise_again(saga: SagaView, error: dict[str, str]) -> NoReturn:
    original = _rebuild(error)
    if saga.status is Status.STUCK:
        step = next(
            each for each in reversed(saga.steps) if each.status is StepStatus.COMPLETED and each.error
        )
        cause = (step.error or "").removeprefix(f"undoing {step.name} failed: ")
        raise CompensationFailed(StepFailed(cause), step.name) from original
    if saga.status is Status.MANUAL_REVIEW and not isinstance(original, ManualReviewError):
        raise ManualReviewError(f"saga {saga.id} waits for a person") from original
    raise original


def _rebuild(error: dict[str, str]) -> Exception:
    """As its own class, if this process has that loaded and a message is all that it takes."""
    kind = getattr(sys.modules.get(error["module"]), error["type"], None)
    if isinstance(kind, type) and issubclass(kind, Exception) and not inspect.isfunction(kind.__init__):
        with suppress(TypeError):
            return kind(error["message"])
    return StepFailed(f"{error['type']}: {error['message']}")
