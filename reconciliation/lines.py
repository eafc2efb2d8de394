"""A line: one change to what one of our accounts holds, as the books or the network state it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from datetime import datetime

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from ledger import Account, Asset, Kind
from ledger.batching import query

ON_STELLAR = (Kind.TREASURY, Kind.ESCROW, Kind.CHANNELS)
FEE, FAILED_FEE = "fee", "fee of a failed transaction"
OFFERED = "claimable_balance"  # Nothing moves until it is claimed, so its amount is zero.
COMPANY = "the company"  # In place of a customer. No customer's name has a space.


@dataclass(frozen=True, kw_only=True)
class Line:
    transaction: str  # Its hash or, where a side knows none, words that say what it is instead.
    position: int
    name: str  # The entry's key, or the payment's id.
    type: str  # The entry's kind, or the operation's type.
    account: str
    asset: str
    amount: int
    at: datetime
    booked_at: datetime | None = None
    address: str | None = None  # Whose history it was read from.
    party: str | None = None  # The other end; for a fee, the account that paid.
    memo: str | None = None
    tag: str | None = None  # On a payment of ours: what names its movement.
    to_id: str | None = None  # On a payment to us: the id in its address, or else in its memo.
    customer: str | None = None  # Whom a deposit names, or was credited to.
    reference: str | None = None

    @property
    def is_booked(self) -> bool:
        return self.booked_at is not None

    @property
    def is_fee(self) -> bool:
        return self.name.startswith("fee:")

    @property
    def ledger(self) -> int:
        return self.position >> 32

    @property
    def hash(self) -> str | None:
        return None if " " in self.transaction else self.transaction

    @property
    def purse(self) -> Account:
        return Account(Kind(self.account), Asset(self.asset))


COLUMNS = ", ".join(each.name for each in fields(Line))
_INSERT = f"""
    insert into reconciliation_lines ({COLUMNS})
    select {COLUMNS} from jsonb_populate_recordset(null::reconciliation_lines, %s)
"""


async def store_lines(connection: AsyncConnection, lines: Sequence[Line]) -> None:
    if lines:
        await query(connection, _INSERT, lines)


async def lines_with(connection: AsyncConnection, column: str, values: Collection[str]) -> list[Line]:
    """Both sides' lines of these transactions, or with these tags, each side's in its own order."""
    sql = f"""
        select {COLUMNS} from unnest(cast(:values as text[])) wanted
        join reconciliation_lines on {column} = wanted order by position, id
    """
    rows = await connection.execute(text(sql), {"values": list(values)})
    return [Line(**row) for row in rows.mappings()]
