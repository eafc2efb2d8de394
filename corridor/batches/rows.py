"""A row that has passed its check, and the sealed parts in which rows and errors are stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import orjson
from sqlalchemy import text

if TYPE_CHECKING:
    from corridor.app import Corridor
    from corridor.batches.reading import Row
    from corridor.payouts.checking import CheckedPayout

PART_SIZE = 1000

_NEXT_PART = """
    select id::text, number, sealed from batch_parts
    where batch_id = cast(:batch as uuid) and number >= :number order by number limit 1
"""


@dataclass(frozen=True, slots=True, repr=False)
class FileRow:
    typed: "Row"
    payout_id: str
    fingerprint: str
    key: str
    customer: str
    amount: int
    fee: int
    asset: str
    account: str  # As it will be paid, however it was typed.
    existed: bool

    @classmethod
    def of(cls, row: "Row", payout: "CheckedPayout", *, existed: bool) -> Self:
        terms = payout.terms
        return cls(
            row,
            payout.id,
            payout.fingerprint,
            payout.key,
            terms.customer,
            terms.amount,
            terms.fee,
            terms.asset,
            payout.details.recipient.account,
            existed,
        )

    @property
    def kept(self) -> dict[str, Any]:
        """As `batch_rows` has it."""
        names = ("payout_id", "fingerprint", "key", "customer", "amount", "fee", "existed")
        return {"row": self.typed.number, "route": self.typed.route} | {
            name: getattr(self, name) for name in names
        }

    @property
    def waiting(self) -> dict[str, Any]:
        """As a part has it."""
        return {
            "row": self.typed.number,
            "request": self.typed.request,
            "price": [self.asset, self.fee],
            "account": self.account,
        }


class Part(NamedTuple):
    id: str
    number: int
    items: list[dict[str, Any]]


def sealed(home: "Corridor", part_id: str, items: Sequence[dict[str, Any]]) -> str:
    return home.seal.close(part_id, orjson.dumps(items))


async def part_from(home: "Corridor", batch_id: str, number: int) -> Part | None:
    """The one with that number, or else the next that is left."""
    async with home.database.connect() as connection:
        found = (
            await connection.execute(text(_NEXT_PART), {"batch": batch_id, "number": number})
        ).one_or_none()
    if found is None:
        return None
    return Part(found.id, found.number, orjson.loads(home.seal.open(found.id, found.sealed)))


async def drop_parts(home: "Corridor", batch_id: str) -> None:
    async with home.database.begin() as connection:
        await connection.execute(
            text("delete from batch_parts where batch_id = cast(:id as uuid)"), {"id": batch_id}
        )
