"""The errors that a person is meant to read. Programs go by `code`, which does not change."""


class CorridorError(Exception):
    """A refusal whose message is one line that names the cause."""

    code = "invalid_request"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code


class NotFound(CorridorError):
    code = "not_found"


def unknown_customer(name: str) -> NotFound:
    return NotFound(f"there is no customer {name!r}", code="unknown_customer")


class Conflict(CorridorError):
    """The request does not suit what has happened before it."""

    code = "conflict"


class KeyReused(Conflict):
    code = "idempotency_key_reused"


class NotAllowed(CorridorError):
    """Somebody else could do it."""

    code = "not_allowed"


class TooLarge(CorridorError):
    code = "too_large"


class TryLater(CorridorError):
    """Something that the request needs cannot be reached. The same request may be sent again."""

    code = "unavailable"
