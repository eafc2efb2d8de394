"""Payouts as every interface shows them: plain JSON values, decimal strings, the account masked."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from corridor.app import Corridor
from corridor.customers import customer_name
from corridor.database.connection import snapshot
from corridor.errors import NotFound
from corridor.paging import Page, Time, Uuid, paged
from corridor.payouts.account_numbers import masked
from corridor.payouts.details import Details
from corridor.payouts.outcomes import Outcome
from corridor.payouts.saga import OFF_HUB_STEPS, PAYOUT
from corridor.payouts.sealing import CannotOpen
from corridor.payouts.terms import PARTNER, Terms
from corridor.plain import Json
from corridor.saga import SagaView, Status, StepStatus, view_sagas
from corridor.saga.views import StepView
from corridor.screening.waiting import APPROVAL
from corridor.text import one_line, typed_id
from corridor.trail import reason_of, trail_of
from ledger import format_amount

if TYPE_CHECKING:
    from corridor.payouts.creation import Accepted


_COLUMNS = f"""
    p.id::text, p.created_at, p.outcome, p.details, p.external_order, p.return_id::text,
    {APPROVAL} as approval
"""
_NEWEST = "order by p.created_at desc, p.id desc limit :count"
_CONDITIONS = {
    "customer": "p.customer = :customer",
    "route": "p.route = :route",
    "key": "p.key = :key",
    "outcome": "p.outcome = :outcome",
    "status": "(select status = :status from sagas where id = p.id)",
    "after": "p.created_at > :after",
    "until": "p.created_at <= :until",
    "id": "(p.created_at, p.id) < (:created_at, cast(:id as uuid))",
}
# A common status is found through the outcomes that go with it, and a rare one through its sagas.
_OUTCOMES: dict[str, list[Outcome]] = {
    Status.RUNNING: [Outcome.PENDING],
    Status.COMPLETED: [Outcome.DELIVERED, Outcome.RETURNED],
    Status.COMPENSATED: [Outcome.REFUSED, Outcome.CANCELLED, Outcome.REFUNDED, Outcome.WRITTEN_OFF],
}


@dataclass(frozen=True)
class PayoutFilter:
    """What is left out matches everything."""

    customer: str | None = None
    route: str | None = None
    status: str | None = None
    outcome: str | None = None
    key: str | None = None
    after: datetime | None = None  # When it was created.
    until: datetime | None = None


async def get_payout(app: Corridor, payout_id: str) -> Json:
    """One payout, with its Stellar transactions and its entries."""
    wanted = typed_id(payout_id, "a payout id")
    shard = await app.shards.of_saga(wanted)
    async with snapshot(shard.database) as connection:
        sql = text(f"select {_COLUMNS} from payouts p where p.id = cast(:id as uuid)")
        if not (rows := (await connection.execute(sql, {"id": wanted})).all()):
            raise NotFound(f"there is no payout {wanted}")
        (payout,) = await _describe_all(shard, connection, rows)
        return payout | await trail_of(connection, payout["reference"])


async def list_payouts(
    app: Corridor, wanted: PayoutFilter | None = None, *, limit: int = 100, cursor: str | None = None
) -> Page:
    """Newest first."""
    values = {
        name: one_line(value, f"the {name} filter", most=255) if isinstance(value, str) else value
        for name, value in vars(wanted or PayoutFilter()).items()
        if value is not None
    }

    async def read(shard: Corridor, last: Json | None, count: int) -> list[Json]:
        given = values | (last or {})
        async with snapshot(shard.database) as connection:
            rows = await connection.execute(text(_listing(given)), given | {"count": count})
            return [
                each
                for some in rows.partitions(1000)
                for each in await _describe_all(shard, connection, some)
            ]

    only = (
        await app.shards.of_customer(customer_name(wanted.customer)) if wanted and wanted.customer else None
    )
    return await paged(app, read, key={"created_at": Time, "id": Uuid}, limit=limit, cursor=cursor, only=only)


def as_accepted(payout: "Accepted") -> Json:
    """As it stood when it was created, so that every repeat of the request can be told the same."""
    plan = [each for each in PAYOUT.plan if payout.input["leaves_hub"] or each not in OFF_HUB_STEPS]
    steps = [
        StepView(each, StepStatus.COMPLETED if each == plan[0] else StepStatus.PENDING, {}) for each in plan
    ]
    at, cause = payout.created_at, payout.input["needs_approval"]
    saga = SagaView(payout.id, PAYOUT.kind, Status.RUNNING, payout.input, None, None, at, at, steps)
    approval = cause and {"status": "pending", "cause": cause, "decided_by": None}
    return _describe(saga, payout.details, at, Outcome.PENDING, approval) | {"order": None, "return": None}


def _listing(given: Json) -> str:
    where = " and ".join(["true", *(sql for name, sql in _CONDITIONS.items() if name in given)])
    status = given.get("status")
    if "key" in given or not given.keys() & {"customer", "route", "status"}:
        source = f"payouts p where {where}"
    elif status is None or status in _OUTCOMES:
        # The indexes go by outcome, so that a rare one is as quick to find as any.
        newest_of_each = (
            f"(select id, created_at from payouts p where {where} and p.outcome = '{each}' {_NEWEST})"
            for each in _OUTCOMES.get(status or "", Outcome)
        )
        ids = f"select id from ({' union all '.join(newest_of_each)}) p {_NEWEST}"
        source = f"(select * from payouts where id = any(array({ids})) offset 0) p"
    else:
        rare = "select id from sagas where status = :status and status not in ('running', 'completed')"
        source = f"(select * from payouts p where p.id = any(array({rare})) offset 0) p where {where}"
    return f"select {_COLUMNS} from {source} {_NEWEST}"


async def _describe_all(shard: Corridor, connection: AsyncConnection, rows: Sequence[Any]) -> list[Json]:
    sagas = await view_sagas(connection, [each for row in rows for each in (row.id, row.return_id) if each])
    described = []
    for row in rows:
        try:
            details = shard.details.opened(row.id, row.details)
        except CannotOpen:
            details = None
        payout, its_return = (
            _describe(sagas[row.id], details, row.created_at, row.outcome, row.approval),
            sagas.get(row.return_id),
        )
        payout["order"] = row.external_order and row.external_order.partition("/")[2]
        payout["return"] = its_return and {"id": its_return.id, "status": its_return.status}
        if its_return and row.outcome == Outcome.RETURNED:
            payout["reason"] = its_return.input["cause"]
        described.append(payout)
    return described


def _describe(
    saga: SagaView, details: Details | None, created_at: datetime, outcome: str, approval: Json | None
) -> Json:
    terms, state = Terms.of(saga), saga.state_of(PARTNER)
    quote = state.get("quote") or {}
    return {
        "id": saga.id,
        "key": saga.input["key"],
        "customer": terms.customer,
        "route": terms.route,
        "status": saga.status,
        "outcome": outcome,
        "reason": reason_of(saga),
        "waiting_for": saga.waiting_for,
        "missing_fields": state.get("missing") if outcome == Outcome.PENDING else None,
        "approval": approval,
        "reference": terms.reference,
        "asset": terms.asset.code,
        "amount": format_amount(terms.amount),
        "fee": format_amount(terms.fee),
        "currency": terms.currency,
        "rate": "firm" if quote.get("id") or terms.min_receive else "indicative",
        "min_receive": terms.min_receive,
        "expected_amount": state.get("expected") or quote.get("amount_out"),
        "delivered_amount": (saga.steps[-1].result or {}).get("delivered_amount"),
        **_people(details),
        "anchor": terms.anchor,
        "steps": [{"name": step.name, "status": step.status} for step in saga.steps],
        "created_at": created_at,
        "updated_at": saga.updated_at,
    }


def _people(details: Details | None) -> Json:
    if details is None:
        return {"recipient": None, "sender": None, "metadata": None}
    recipient = details.recipient
    return {
        "recipient": {
            "name": recipient.name,
            "account": masked(recipient.account),
            "bank_code": recipient.bank_code,
        },
        "sender": details.sender.name or None,
        "metadata": details.metadata or None,
    }
