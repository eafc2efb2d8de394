"""The checks that every `Anchor` must pass. Each is awaited with a `Bench`, under any test runner."""

from anchors.conformance.bench import Bench, Nonconforming
from anchors.conformance.checks import CHECKS

__all__ = ["CHECKS", "Bench", "Nonconforming"]
