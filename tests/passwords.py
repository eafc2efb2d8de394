from functools import partialmethod

from argon2 import PasswordHasher


def hash_cheaply():
    """In this process. A hash states its own cost, so one made elsewhere is still checked in full."""
    lowest = {"time_cost": 1, "memory_cost": 8, "parallelism": 1}
    PasswordHasher.__init__ = partialmethod(PasswordHasher.__init__, **lowest)
