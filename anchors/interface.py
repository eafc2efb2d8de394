"""What Corridor asks of any anchor, whichever protocol it speaks."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from typing import Literal

from ledger import Asset


class AnchorError(Exception):
    """Base of the anchors' errors; the message names the cause."""


class Refused(AnchorError):
    """A definite no, from the anchor or from our checks of it. Asking again will not help."""


class QuoteRefused(Refused):
    """The order's quote has expired, was used, or is not ours. With a new one it may be taken."""


class Unavailable(AnchorError):
    """No usable answer. Ask again later."""


class UnknownOrder(Unavailable):
    """The anchor says that it has no such order. That tells nothing of where the money is."""


class NotReady(AnchorError):
    """The anchor is well, and is still working on it, as when it checks a person."""


class NeedsInfo(AnchorError):
    """The anchor needs these SEP-9 fields, of the `recipient`, `sender` or `transaction`."""

    def __init__(self, missing: Mapping[str, Sequence[str]]) -> None:
        self.missing = {whose: sorted(names) for whose, names in missing.items() if names}
        super().__init__(
            ", ".join(f"{whose}.{name}" for whose in self.missing for name in self.missing[whose])
        )


class Method(StrEnum):
    """How the recipient is paid, and so what `account` and `bank_code` hold."""

    CLABE = "clabe"
    NUBAN = "nuban"  # With the bank's code.
    IBAN = "iban"  # With or without a BIC.
    PIX = "pix"  # A key of any kind.
    MOBILE_MONEY = "mobile_money"  # A number in E.164, with or without its provider.


@dataclass(frozen=True)
class Recipient:
    id: int  # The same for the same destination, and for no other: the anchor keeps one record under it.
    name: str = field(repr=False)
    account: str = field(repr=False)
    bank_code: str | None = field(default=None, repr=False)
    fields: Mapping[str, str] = field(default_factory=dict, repr=False)  # More, by their SEP-9 names.


@dataclass(frozen=True)
class Sender:
    id: int
    name: str = field(repr=False)
    fields: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True, kw_only=True)
class QuoteRequest:
    """With exactly one of the two amounts."""

    asset: Asset
    currency: str
    method: Method
    country: str | None = None  # ISO 3166, two letters.
    amount: int | None = None
    amount_out: Decimal | None = None
    recipient_id: int | None = None  # In SEP-6 a firm quote belongs to one person.
    lasting_seconds: float = 120  # Asked for, and not always granted.


@dataclass(frozen=True)
class Quote:
    """The anchor's own amounts, which may differ from the one that was asked about."""

    amount: int
    amount_out: Decimal
    id: str | None = None  # These two make it firm. Without them it is only today's price.
    expires_at: datetime | None = None


@dataclass(frozen=True)
class OrderRequest:
    asset: Asset
    amount: int
    currency: str
    recipient: Recipient
    method: Method = Method.CLABE
    country: str | None = None
    sender: Sender | None = None  # Made known to the anchor only if it asks for one.
    quote_id: str | None = None
    fields: Mapping[str, str] = field(default_factory=dict, repr=False)  # About the transaction itself.
    callback_url: str | None = None


class Stage(StrEnum):
    AWAITING_FUNDS = "awaiting_funds"
    NEEDS_INFO = "needs_info"  # Before or after the funding: see `Anchor.provide`.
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
    """What the anchor does not state is None."""

    stage: Stage
    status: str  # The anchor's own word.
    message: str | None = None
    instructions: Instructions | None = None  # To be followed only while it awaits funds.
    fund_by: datetime | None = None
    amount_in: Decimal | None = None
    asset_in: Asset | None = None
    amount_out: Decimal | None = None  # Without `currency_out`, the SEPs mean it in the asset that was sent.
    currency_out: str | None = None
    refunded: bool = False  # In whole or in part, by the anchor's account of it.
    refund_transactions: tuple[str, ...] = ()  # Their hashes on Stellar.
    refund_amount: Decimal | None = None  # This order's share of them.


class Anchor(ABC):
    """A method raises an `AnchorError`, or returns. Only `open_order` and `order` must be written."""

    @abstractmethod
    async def open_order(self, request: OrderRequest) -> str:
        """Return a new order's id. Not idempotent: after a lost answer, the unfunded order is abandoned."""

    @abstractmethod
    async def order(self, order_id: str) -> Order:
        """The id is all that is kept of an order, so it must be enough to find it, from any process."""

    async def quote(self, request: QuoteRequest) -> Quote | None:
        """None if the anchor names no price beforehand."""
        return None

    async def provide(self, order_id: str, request: OrderRequest) -> None:
        """Give an order that `NEEDS_INFO` what it asks for, or raise `NeedsInfo` with what is missing."""
        raise NotReady("the order asks for more, and there is no way to give it")

    async def order_in_callback(self, host: str, headers: Mapping[str, str], body: bytes) -> str | None:
        """The `external_id` that a callback is about. Raises `Refused` unless the anchor sent it."""
        raise Refused("this anchor sends no callbacks")

    def external_id(self, order_id: str) -> str:
        """The order's id as the anchor itself knows it, where ours holds more."""
        return order_id

    async def check(self, asset: Asset) -> None:
        """Raise unless the anchor can be reached, knows us, and takes orders in this asset."""
        return

    async def close(self) -> None:
        return None
