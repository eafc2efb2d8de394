"""A failure that is not a bug, as one line for a person."""

from sqlalchemy.exc import DBAPIError, OperationalError

from anchors import AnchorError
from bridge import BridgeError, NotYet
from corridor.errors import CorridorError
from corridor.saga.failures import printable
from ledger import LedgerError


def explain(error: BaseException) -> str | None:
    match error:
        case BaseExceptionGroup():
            return explain(error.exceptions[0])
        case NotYet():
            cause = f"this must wait for {error}"
        case CorridorError() | LedgerError() | BridgeError() | AnchorError():
            cause = str(error)
        case OSError(filename=str(filename)):  # Not a broken pipe, as after `| head`.
            cause = f"{filename}: {error.strerror}"
        case DBAPIError():
            problem = "cannot be reached" if isinstance(error, OperationalError) else "refused"
            cause = f"the database {problem}: {str(error.orig).splitlines()[0]}"
        case _:
            return None
    return printable(" ".join(cause.split()))
