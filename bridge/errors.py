"""What the bridge raises. None of these means that an envelope in flight cannot still land."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bridge.slots import Sighting


class BridgeError(Exception):
    """Base of the bridge's errors; the message names the cause."""


class Unavailable(BridgeError):
    """No usable answer came. It proves nothing, and asking again later is safe."""

    def __init__(self, message: str, *, retry_seconds: float = 2) -> None:
        super().__init__(message)
        self.retry_seconds = retry_seconds


class Missing(Unavailable):
    """A 404. A lagging or pruned server gives those too, so it is no proof that a thing never was."""


class RateLimited(Unavailable):
    """A 429: stay away for `retry_seconds`."""


class HistoryBroken(Unavailable):
    """Horizon's history does not continue ours, so we cannot tell what has already moved."""

    def __init__(self, message: str) -> None:
        super().__init__(message, retry_seconds=30)


class HistoryGap(HistoryBroken):
    """Horizon has dropped ledgers that we have not read."""


class NetworkReset(HistoryBroken):
    """The network is not the one that we read, although its passphrase may be."""


class NotYet(BridgeError):
    """The movement cannot go on now. The message says what it waits for.

    One that is `under_way` has a slot, or a place in the line for one, and should be resumed before new work.
    """

    def __init__(self, waiting_for: str, *, seconds: float, under_way: bool) -> None:
        super().__init__(waiting_for)
        self.seconds = seconds
        self.under_way = under_way


class OverCap(NotYet):
    """The movement has no slot, and gets none while its receiver already has so much of ours."""

    def __init__(self) -> None:
        super().__init__("its receiver to deliver some of what it already has", seconds=5, under_way=False)


class MovementFailed(BridgeError):
    """The movement did not happen, and holds no slot in which it still could."""


class Mismatch(BridgeError):
    """The network shows something else under this movement's reference. A person must look."""

    def __init__(self, message: str, found: "list[Sighting]") -> None:
        super().__init__(message)
        self.found = found  # All that has moved under it.
