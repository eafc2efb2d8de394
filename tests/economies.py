"""What makes a process that runs tests cheaper, without changing what the code under test does."""

import gc
from functools import partialmethod

from argon2 import PasswordHasher


def economise():
    gc.set_threshold(100_000)  # As the `corridor` command does.
    # A hash states its own cost, so those made by a real process are still checked in full.
    PasswordHasher.__init__ = partialmethod(
        PasswordHasher.__init__, time_cost=1, memory_cost=8, parallelism=1
    )
