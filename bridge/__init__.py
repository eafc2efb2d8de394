"""Stellar: Horizon, channel accounts, movements made once, history.

Only the plain types are exported here: `bridge.mover` loads the Stellar SDK, which is slow to import.
"""

from bridge.errors import BridgeError, HistoryBroken, Mismatch, MovementFailed, NotYet, OverCap, Unavailable
from bridge.movement import Landing, Memo, Movement

__all__ = [
    "BridgeError",
    "HistoryBroken",
    "Landing",
    "Memo",
    "Mismatch",
    "Movement",
    "MovementFailed",
    "NotYet",
    "OverCap",
    "Unavailable",
]
