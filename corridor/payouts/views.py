"""Payouts as every interface shows them: plain JSON values, decimal strings, the account masked."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

import ledger
from bridge.history import movements_for
from corridor.app import Corridor
from corridor.database.connection import snapshot
from corridor.errors import CorridorError
from corridor.payouts.terms import Terms
from corridor.saga import SagaView, Status, view_sagas
from ledger import format_amount
from ledger.reports import BookedEntry

Json = dict[str, Any]

_COLUMNS = "select p.id::text, p.key, p.outcome, p.recipient from payouts p"


async def get_payout(app: Corridor, payout_id: str) -> Json:
    """One payout, with its Stellar transactions and its entries."""
    try:
        wanted = UUID(payout_id.strip())
    except ValueError:
        raise CorridorError(f"{payout_id[:70]!r} is not a payout id") from None
    async with snapshot(app.database) as connection:
        rows = (await connection.execute(text(f"{_COLUMNS} where p.id = :id"), {"id": wanted})).all()
        if not rows:
            raise CorridorError(f"there is no payout {wanted}")
        (payout,) = await _describe_all(connection, rows)
        movements = await movements_for(connection, payout["reference"])
        entries = await ledger.entries_for(connection, payout["reference"])
    return payout | {
        "transactions": [
            {
                "kind": each.kind,
                "hash": each.transaction,
                "to": each.destination,
                "amount": format_amount(each.amount),
            }
            for each in movements
        ],
        "entries": [_entry(each) for each in entries],
    }


async def list_payouts(app: Corridor, *, status: Status | None = None, limit: int = 100) -> list[Json]:
    """Newest first."""
    where = f"join sagas s using (id) where s.status = '{Status(status)}'" if status else ""
    async with snapshot(app.database) as connection:
        rows = await connection.execute(
            text(f"{_COLUMNS} {where} order by p.created_at desc limit :n"), {"n": limit}
        )
        return [payout for some in rows.partitions(1000) for payout in await _describe_all(connection, some)]


async def _describe_all(connection: AsyncConnection, rows: Sequence[Any]) -> list[Json]:
    sagas = await view_sagas(connection, [row.id for row in rows])
    return [_describe(row, sagas[row.id]) for row in rows]


def _describe(row: Any, saga: SagaView) -> Json:
    terms, last = Terms.read(saga.input), saga.steps[-1]
    account = row.recipient["account"]
    return {
        "id": row.id,
        "key": row.key,
        "customer": terms.customer,
        "route": terms.route,
        "status": saga.status,
        "outcome": row.outcome,
        "reason": _reason(saga),
        "waiting_for": saga.waiting_for,
        "reference": terms.reference,
        "asset": terms.asset.code,
        "amount": format_amount(terms.amount),
        "fee": format_amount(terms.fee),
        "currency": terms.currency,
        "delivered_amount": (last.result or {}).get("delivered_amount"),
        "recipient": {
            "name": row.recipient["name"],
            "account": account[-4:].rjust(len(account), "*"),
            "bank_code": row.recipient["bank_code"],
        },
        "anchor": terms.anchor,
        "order": last.state.get("order"),
        "steps": [{"name": step.name, "status": step.status} for step in saga.steps],
        "created_at": saga.created_at,
        "updated_at": saga.updated_at,
    }


def _reason(saga: SagaView) -> str | None:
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
