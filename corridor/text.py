"""Short text that people type: names and keys."""

import unicodedata

from corridor.errors import CorridorError


def one_line(value: str, what: str, *, most: int) -> str:
    """The same text however it was padded or its accents were composed."""
    value = unicodedata.normalize("NFC", value.strip())
    if not 0 < len(value) <= most:
        raise CorridorError(f"{what} must have 1 to {most} characters")
    if not value.isprintable():
        raise CorridorError(f"{what} has a control or invisible character in it")
    return value
