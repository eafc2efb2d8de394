"""What the bridge has on record, for people to read and to decide about."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from bridge.movement import Memo
from ledger import Asset, Kind, format_amount
from ledger.batching import Write

PAYMENTS = """
    select p.id, p.transaction, p.closed_at, p.type, p.sender, p.sender_id, p.receiver, p.receiver_id,
           p.asset, p.amount - coalesce(p.used, 0) as amount, p.memo, p.tag, p.claim, p.claimed_by
    from stellar_payments p
"""
_CLAIM = "select bridge_claim_payments(%s)"


@dataclass(frozen=True)
class MovementView:
    kind: str
    destination: str
    amount: int
    transaction: str


@dataclass(frozen=True)
class SeenPayment:
    """A successful payment to or from the treasury or the escrow."""

    id: str
    transaction: str
    at: datetime
    type: str
    sender: str
    sender_id: str | None
    receiver: str
    receiver_id: str | None
    asset: Asset
    amount: int  # Less any part that was used as a refund.
    memo: Memo
    tag: str | None
    claim: str | None
    claimed_by: str | None

    @classmethod
    def read(cls, row: Any) -> "SeenPayment":
        values: list[Any] = [*row[:8], Asset(row.asset), row.amount, Memo(row.memo), *row[11:14]]
        return cls(*values)

    def shown(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "at": self.at,
            "from": self.sender,
            "to": self.receiver,
            "asset": self.asset.code,
            "amount": format_amount(self.amount),
            "memo_type": self.memo.kind,
            # A stranger's text: PostgreSQL cannot store a NUL.
            "memo": "".join(each if each.isprintable() else "?" for each in self.memo.written),
            "booked_as": self.claim,
        }


async def payments_where(
    connection: AsyncConnection, condition: str, *, limit: int | None = None, **values: object
) -> list[SeenPayment]:
    """Oldest first. `condition` is SQL about the payment `p`."""
    sql = f"{PAYMENTS} where p.successful and ({condition}) order by p.closed_at, p.operation limit :limit"
    return [SeenPayment.read(row) for row in await connection.execute(text(sql), values | {"limit": limit})]


async def payments_named(connection: AsyncConnection, name: str) -> list[SeenPayment]:
    """The payment with this id, or those of the transaction with this hash."""
    name = name.strip().lower()
    if not re.fullmatch("[0-9a-f]{64}(-[0-9]{1,9}){0,2}", name):
        return []
    return await payments_where(connection, "p.id = :id or p.id > :id || '-' and p.id < :id || '.'", id=name)


def claim_payment(
    payment_id: str, amount: int, was: str | None, claim: str, claimed_by: str | None, *, uses: int = 0
) -> Write:
    """Fails the transaction unless the payment is still claimed as `was`, with this `amount` left of it."""
    change = {"claim": claim, "claimed_by": claimed_by, "uses": uses}
    return Write(_CLAIM, {"id": payment_id, "amount": amount, "was": was} | change)


async def followed_account(connection: AsyncConnection, kind: Kind) -> str | None:
    """The treasury's or the escrow's address."""
    sql = text("select account from stellar_feeds where kind = :kind")
    account: str | None = await connection.scalar(sql, {"kind": kind.value})
    return account


async def movements_for(connection: AsyncConnection, reference: str) -> list[MovementView]:
    """Those that have landed, in order."""
    sql = """
        select kind, destination, amount, transaction from movements
        where reference = :reference and transaction is not null order by created_at
    """
    return [MovementView(*row) for row in await connection.execute(text(sql), {"reference": reference})]


async def envelopes_for(connection: AsyncConnection, reference: str) -> list[dict[str, Any]]:
    """All that were signed, whether or not they landed."""
    sql = """
        select e.hash, m.kind, e.channel, e.sequence::text, e.pays, to_timestamp(e.max_time) as expires_at
        from movements m join envelopes e on e.movement = m.key where m.reference = :reference order by e.id
    """
    return [dict(each) for each in (await connection.execute(text(sql), {"reference": reference})).mappings()]
