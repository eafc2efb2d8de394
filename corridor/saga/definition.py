"""A saga is the list of its steps."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic

from corridor.saga.context import Services, StepContext


@dataclass(frozen=True)
class Step(Generic[Services]):
    """One named step. Any of its coroutines may be run again after a crash, so each must be repeatable.

    `run` returns the step's result, as JSON values. `undo` reverses a completed `run`.

    An `outside` step has an effect that no transaction covers, and must give `settle`. When such a
    step fails, `settle` either makes the effect impossible for good and returns False, or finds that
    it happened and returns True. Only after False is anything undone.

    An `at_start` step commits with the saga's creation, so its refusal is the caller's to hear.
    A `retry_only` step is past the point of no return: it is retried for ever, and unwinds nothing.
    """

    name: str
    run: Callable[[StepContext[Services]], Awaitable[Any]]
    _: KW_ONLY
    undo: Callable[[StepContext[Services]], Awaitable[None]] | None = None
    outside: bool = False
    settle: Callable[[StepContext[Services]], Awaitable[bool]] | None = None
    at_start: bool = False
    retry_only: bool = False
    retries: int = 8
    timeout_seconds: float = 300  # For one attempt at an outside step, which is then resumed.


class Saga(Generic[Services]):
    """`retired` steps are left out of new sagas, and kept for those that began with them."""

    def __init__(
        self, kind: str, steps: Sequence[Step[Services]], *, retired: Sequence[Step[Services]] = ()
    ) -> None:
        self.kind = kind
        self.plan = [step.name for step in steps]
        self.steps = {step.name: step for step in [*steps, *retired]}
        if not steps or len(self.steps) != len(steps) + len(retired):
            raise ValueError(f"saga {kind} needs at least one step, and a different name for each")
        for step in self.steps.values():
            if step.outside != (step.settle is not None):
                raise ValueError(f"step {step.name} must give `settle` if, and only if, it is `outside`")
        for position, step in enumerate(steps):
            if step.at_start and (position > 0 or step.outside):
                raise ValueError(f"step {step.name} cannot be `at_start`: only a first, local step can")
            if position > 0 and steps[position - 1].retry_only and not step.retry_only:
                raise ValueError(f"step {step.name} follows the point of no return, so must be `retry_only`")
