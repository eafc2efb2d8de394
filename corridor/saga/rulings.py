"""What a person can decide about a saga that waits for one."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any


class Verdict(Enum):
    RESUME = auto()  # Run the step, or the undo, again.
    COMPLETE = auto()  # The step's effect is as it should be: go on from there.
    FAIL = auto()  # The step's effect is accounted for: undo the earlier steps.
    STOP = auto()  # As a cancellation: settle the step's effect, and undo only if there was none.


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    state: dict[str, Any] = field(default_factory=dict)  # Added to the step's.
    result: Any = None
