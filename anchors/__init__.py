"""Talking to anchors, behind one interface.

Only the interface is exported here. `sep6` and `sep31` load the Stellar SDK, which is slow to import.
"""

from anchors.interface import (
    Anchor,
    AnchorError,
    Instructions,
    Method,
    NeedsInfo,
    NotReady,
    Order,
    OrderRequest,
    Quote,
    QuoteRefused,
    QuoteRequest,
    Recipient,
    Refused,
    Sender,
    Stage,
    Unavailable,
    UnknownOrder,
)

__all__ = [
    "Anchor",
    "AnchorError",
    "Instructions",
    "Method",
    "NeedsInfo",
    "NotReady",
    "Order",
    "OrderRequest",
    "Quote",
    "QuoteRefused",
    "QuoteRequest",
    "Recipient",
    "Refused",
    "Sender",
    "Stage",
    "Unavailable",
    "UnknownOrder",
]
