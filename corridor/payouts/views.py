"""Payouts as every interface shows them: plain JSON values, decimal strings, the account masked."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from corridor.app import Corridor
from corridor.database.connection import snapshot
from corridor.errors import NotFound
from corridor.payouts.outcomes import Outcome
from corridor.payouts.sealing import CannotOpen
from corridor.payouts.terms import PARTNER, Terms
from corridor.saga import SagaView, Status, view_sagas
from corridor.text import typed_id
from corridor.trail import reason_of, trail_of
from ledger import format_amount

Json = dict[str, Any]

_COLUMNS = (
    "select p.id::text, p.key, p.outcome, p.details, p.external_order, p.return_id::text from payouts p"
)


async def get_payout(app: Corridor, payout_id: str) -> Json:
    """One payout, with its Stellar transactions and its entries."""
    wanted = typed_id(payout_id, "a payout id")
    async with snapshot(app.database) as connection:
        rows = (
            await connection.execute(text(f"{_COLUMNS} where p.id = cast(:id as uuid)"), {"id": wanted})
        ).all()
        if not rows:
            raise NotFound(f"there is no payout {wanted}")
        (payout,) = await _describe_all(app, connection, rows)
        return payout | await trail_of(connection, payout["reference"])


async def list_payouts(app: Corridor, *, status: Status | None = None, limit: int = 100) -> list[Json]:
    """Newest first."""
    where = f"join sagas s using (id) where s.status = '{Status(status)}'" if status else ""
    async with snapshot(app.database) as connection:
        rows = await connection.execute(
            text(f"{_COLUMNS} {where} order by p.created_at desc limit :n"), {"n": limit}
        )
        return [
            payout for some in rows.partitions(1000) for payout in await _describe_all(app, connection, some)
        ]


async def _describe_all(app: Corridor, connection: AsyncConnection, rows: Sequence[Any]) -> list[Json]:
    sagas = await view_sagas(connection, [each for row in rows for each in (row.id, row.return_id) if each])
    return [_describe(app, row, sagas[row.id], sagas.get(row.return_id)) for row in rows]


def _describe(app: Corridor, row: Any, saga: SagaView, its_return: SagaView | None) -> Json:
    terms, state = Terms.of(saga), saga.state_of(PARTNER)
    quote = state.get("quote") or {}
    return {
        "id": row.id,
        "key": row.key,
        "customer": terms.customer,
        "route": terms.route,
        "status": saga.status,
        "outcome": row.outcome,
        "reason": its_return.input["cause"]
        if its_return and row.outcome == Outcome.RETURNED
        else reason_of(saga),
        "waiting_for": saga.waiting_for,
        "missing_fields": state.get("missing") if row.outcome == Outcome.PENDING else None,
        "reference": terms.reference,
        "asset": terms.asset.code,
        "amount": format_amount(terms.amount),
        "fee": format_amount(terms.fee),
        "currency": terms.currency,
        "rate": "firm" if quote.get("id") or terms.min_receive else "indicative",
        "min_receive": terms.min_receive,
        "expected_amount": state.get("expected") or quote.get("amount_out"),
        "delivered_amount": (saga.steps[-1].result or {}).get("delivered_amount"),
        **_people(app, row),
        "anchor": terms.anchor,
        "order": row.external_order and row.external_order.partition("/")[2],
        "return": its_return and {"id": its_return.id, "status": its_return.status},
        "steps": [{"name": step.name, "status": step.status} for step in saga.steps],
        "created_at": saga.created_at,
        "updated_at": saga.updated_at,
    }


def _people(app: Corridor, row: Any) -> Json:
    try:
        details = app.details.opened(row.id, row.details)
    except CannotOpen:
        return {"recipient": None, "sender": None, "metadata": None}
    recipient = details.recipient
    shown = min(4, len(recipient.account) // 2)
    account = recipient.account[-shown:].rjust(len(recipient.account), "*")
    return {
        "recipient": {"name": recipient.name, "account": account, "bank_code": recipient.bank_code},
        "sender": details.sender.name or None,
        "metadata": details.metadata or None,
    }
