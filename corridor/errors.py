"""The error that a person is meant to read."""


class CorridorError(Exception):
    """A refusal whose message is one line that names the cause."""
