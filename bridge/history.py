"""What the bridge has on record, for people to read."""

from dataclasses import dataclass

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from ledger import Kind


@dataclass(frozen=True)
class MovementView:
    kind: str
    destination: str
    amount: int
    transaction: str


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
