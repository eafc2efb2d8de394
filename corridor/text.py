"""Short text that people type: names, keys and ids."""

import unicodedata
from uuid import UUID

from corridor.errors import CorridorError


def one_line(value: str, what: str, *, most: int) -> str:
    """The same text however it was padded or its accents were composed."""
    value = unicodedata.normalize("NFC", value.strip())
    if not 0 < len(value) <= most:
        raise CorridorError(f"{what} must have 1 to {most} characters")
    if not value.isprintable():
        raise CorridorError(f"{what} has a control or invisible character in it")
    return value


def typed_id(typed: str, what: str) -> str:
    try:
        return str(UUID(typed.strip()))
    except ValueError:
        raise CorridorError(f"{typed[:70]!r} is not {what}") from None
