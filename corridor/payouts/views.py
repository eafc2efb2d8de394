"""Payouts as every interface shows them: plain JSON values, decimal strings, the account masked."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from corridor.app import Corridor
from corridor.database.connection import snapshot
from corridor.errors import CorridorError
from corridor.payouts.terms import Terms
from corridor.saga import SagaView, Status, view_sagas
from corridor.text import typed_id
from corridor.trail import reason_of, trail_of
from ledger import format_amount

Json = dict[str, Any]

_COLUMNS = "select p.id::text, p.key, p.outcome, p.recipient from payouts p"


async def get_payout(app: Corridor, payout_id: str) -> Json:
    """One payout, with its Stellar transactions and its entries."""
    wanted = typed_id(payout_id, "a payout id")
    async with snapshot(app.database) as connection:
        rows = (
            await connection.execute(text(f"{_COLUMNS} where p.id = cast(:id as uuid)"), {"id": wanted})
        ).all()
        if not rows:
            raise CorridorError(f"there is no payout {wanted}")
        (payout,) = await _describe_all(connection, rows)
        return payout | await trail_of(connection, payout["reference"])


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
        "reason": reason_of(saga),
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
