"""What any saga that moves money leaves behind, as plain JSON values."""

from sqlalchemy.ext.asyncio import AsyncConnection

import ledger
from bridge.history import SeenPayment, movements_for, payments_where
from bridge.movement import source_tag
from corridor.identities import source_id
from corridor.plain import Json
from corridor.saga import SagaView, Status
from ledger import format_amount
from ledger.reports import BookedEntry


async def trail_of(connection: AsyncConnection, reference: str) -> Json:
    return {
        "transactions": [
            {
                "kind": each.kind,
                "hash": each.transaction,
                "to": each.destination,
                "amount": format_amount(each.amount),
            }
            for each in await movements_for(connection, reference)
        ],
        "entries": [_entry(each) for each in await ledger.entries_for(connection, reference)],
    }


async def payments_under(connection: AsyncConnection, reference: str) -> list[SeenPayment]:
    """What the network shows of it, booked or not."""
    tags = [f"hash:{reference}", source_tag(source_id(reference))]
    return await payments_where(connection, "p.tag = any(:tags)", tags=tags)


def reason_of(saga: SagaView) -> str | None:
    """The original error and, if its undo then stopped, why that did."""
    if saga.error is None:
        return None
    causes = [saga.error["message"]]
    if saga.status in (Status.STUCK, Status.MANUAL_REVIEW):
        causes += [step.error for step in saga.steps if step.error and step.name != saga.error["step"]]
    return "; then ".join(causes)


def _entry(entry: BookedEntry) -> Json:
    return {
        "id": entry.id,
        "kind": entry.kind,
        "simulated": entry.simulated,
        "booked_at": entry.booked_at,
        "happened_at": entry.happened_at,
        "debits": {account.name: format_amount(amount) for account, amount in entry.postings if amount > 0},
        "credits": {account.name: format_amount(-amount) for account, amount in entry.postings if amount < 0},
    }
