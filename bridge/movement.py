"""A movement: one payment that must happen on Stellar once, and what it means in the books."""

from base64 import b64decode
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol, Self

from ledger import Account, Entry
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
    source: Account  # The treasury or the escrow, in the asset that moves.
    destination: str
    debit: Account
    amount: int
    memo: Memo
    source_id: int | None = None
    urgent: bool = False  # An undo goes before new sends.

    @property
    def tag(self) -> str:
        tag = tag_of(self.source_id, self.memo)
        if tag is None:
            raise ValueError("a movement needs a hash memo or a source id, or it could not be found again")
        return tag

    def entry(self, landed_at: datetime) -> Entry:
        return Entry(
            self.kind,
            key=self.key,
            reference=self.reference,
            debit={self.debit: self.amount},
            credit={self.source: self.amount},
            happened_at=landed_at,
        )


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
