"""What Corridor asks of any anchor, whichever protocol it speaks."""

from dataclasses import dataclass, field
from decimal import Decimal
from enum import StrEnum
from typing import Literal, Protocol

from ledger import Asset


class AnchorError(Exception):
    """Base of the anchors' errors; the message names the cause."""


class Refused(AnchorError):
    """A definite no, from the anchor or from our checks of it. Asking again will not help."""


class Unavailable(AnchorError):
    """No usable answer, or none yet. Ask again later."""


@dataclass(frozen=True)
class Recipient:
    id: int  # The same for the same details, and for no others: the anchor keeps one record under it.
    name: str = field(repr=False)
    account: str = field(repr=False)
    bank_code: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class OrderRequest:
    asset: Asset
    amount: int
    currency: str
    recipient: Recipient


class Stage(StrEnum):
    AWAITING_FUNDS = "awaiting_funds"
    PENDING = "pending"  # Says nothing of where the money is. A status that we do not know is this too.
    DELIVERED = "delivered"
    FAILED = "failed"  # The anchor will not deliver. If it was funded, it may still have the money.


@dataclass(frozen=True)
class Instructions:
    """Where the order's one payment goes."""

    account: str
    memo_type: Literal["text", "id", "hash"]
    memo: str  # A hash is in base64.


@dataclass(frozen=True)
class Order:
    stage: Stage
    status: str  # The anchor's own word.
    message: str | None = None
    instructions: Instructions | None = None  # To be followed only while it awaits funds.
    amount_in: Decimal | None = None
    asset_in: Asset | None = None
    amount_out: Decimal | None = None
    currency_out: str | None = None
    refunded: bool = False  # In whole or in part, by the anchor's account of it.
    refund_transactions: tuple[str, ...] = ()


class Anchor(Protocol):
    async def open_order(self, request: OrderRequest) -> str:
        """Return a new order's id. Not idempotent: after a lost answer, the unfunded order is abandoned."""

    async def check(self, asset: Asset) -> None:
        """Log in and read the terms, and raise unless orders in this asset are taken."""

    async def order(self, order_id: str) -> Order: ...
