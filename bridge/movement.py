"""A movement: one payment that must happen on Stellar once, and what it means in the books."""

from base64 import b64decode, b64encode
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol, Self

from ledger import Account, Asset, Entry, Kind
from ledger.batching import Write


class Memo(str):
    """`none`, `id:<decimal>`, or `text:`, `hash:` or `return:` with the exact bytes in hex."""

    __slots__ = ()

    @classmethod
    def of(cls, kind: str, value: str) -> Self:
        """As Horizon and the SEPs write one: the text itself, a decimal id, or a hash in base64."""
        if kind == "id":
            return cls(f"id:{int(value)}")
        return cls(f"{kind}:{(value.encode() if kind == 'text' else b64decode(value)).hex()}")

    @property
    def kind(self) -> str:
        return self.partition(":")[0]

    @property
    def value(self) -> str:
        return self.partition(":")[2]

    @property
    def written(self) -> str:
        """The value as `of` takes it."""
        if self.kind in ("id", "none"):
            return self.value
        exact = bytes.fromhex(self.value)
        return exact.decode(errors="replace") if self.kind == "text" else b64encode(exact).decode()


NO_MEMO = Memo("none")


def source_tag(sender_id: int | str) -> str:
    return f"source:{sender_id}"


def tag_of(sender_id: int | str | None, memo: Memo) -> str | None:
    """What names a payment of ours: its hash memo or, where the memo is an anchor's, its source id."""
    if sender_id is not None:
        return source_tag(sender_id)
    return memo if memo.kind == "hash" else None


@dataclass(frozen=True)
class Movement:
    """When it lands, an entry of `kind`, under `key`, debits `debit` and credits `source`."""

    key: str
    kind: str
    reference: str
    source: Account  # The treasury or the escrow, or for a top-up the capital, in the asset that moves.
    destination: str
    debit: Account | None  # None for a top-up, which the follower books as it does any other.
    amount: int
    memo: Memo
    source_id: int | None = None
    urgent: bool = False  # An undo goes before new sends.
    closes: str | None = None  # The hold that `debit` is, if it is one.
    payer: str | None = None  # For a top-up: the company's account that pays.
    not_after: float | None = None  # No envelope can land later than this, in seconds since 1970.
    cap: int | None = None  # It waits while it would take `debit` above this.
    has_waited: bool = False  # It has been through the line for a channel already.

    @property
    def tag(self) -> str:
        tag = tag_of(self.source_id, self.memo)
        if tag is None:
            raise ValueError("a movement needs a hash memo or a source id, or it could not be found again")
        return tag

    def entries(self, landed_at: datetime, *, booked_as_outside: bool) -> list[Entry]:
        if self.debit is None:
            return []

        def entry(kind: str, key: str, debit: Account, credit: Account, closes: str | None = None) -> Entry:
            return Entry(
                kind,
                key=key,
                reference=self.reference,
                debit={debit: self.amount},
                credit={credit: self.amount},
                closes=closes,
                happened_at=landed_at,
            )

        landed = entry(self.kind, self.key, self.debit, self.source, self.closes)
        if not booked_as_outside:
            return [landed]
        charged = outside_account(self.debit.kind, self.source.asset)
        return [entry("outside.reversed", f"{self.key}:reversed", self.source, charged), landed]


def outside_account(receiver: Kind | None, asset: Asset) -> Account:
    """What bears a payment of ours that no movement made. It is a loss, unless it stayed with us."""
    return Account(receiver if receiver in (Kind.TREASURY, Kind.ESCROW) else Kind.LOSSES, asset)


@dataclass(frozen=True)
class Landing:
    transaction: str
    at: datetime


class Fence(Protocol):
    """The caller's way to commit. `checkpoint` writes all that was gathered, or nothing,
    and raises if somebody else has taken the caller's place.
    """

    def book(self, *entries: Entry) -> None: ...

    def write(self, *writes: Write) -> None: ...

    async def checkpoint(self, **state: Any) -> None: ...
