"""Transfers as every interface shows them."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from corridor.app import Corridor
from corridor.customers import customer_name
from corridor.database.connection import snapshot
from corridor.errors import NotFound
from corridor.paging import Page, Time, Uuid, paged
from corridor.plain import Json
from corridor.saga import SagaView, Status, StepStatus, view_sagas
from corridor.saga.views import StepView
from corridor.screening.waiting import APPROVAL
from corridor.text import typed_id
from corridor.trail import reason_of, trail_of
from corridor.transfers.saga import TRANSFER
from corridor.transfers.states import State
from ledger import Asset, format_amount

if TYPE_CHECKING:
    from corridor.transfers.creation import Started


_SELECT = f"select p.id::text, state, {APPROVAL} as approval from transfers p"
_CONDITIONS = {
    "source": "customer = :source",
    "destination": "destination = :destination",
    "id": "(created_at, p.id) < (:created_at, cast(:id as uuid))",
}


async def get_transfer(app: Corridor, transfer_id: str) -> Json:
    """With its entries, from both shards as far as they can be reached."""
    wanted = typed_id(transfer_id, "a transfer's id")
    async with snapshot((await app.shards.of_saga(wanted)).database) as connection:
        rows = await connection.execute(text(f"{_SELECT} where p.id = cast(:id as uuid)"), {"id": wanted})
        if not (found := await _describe_all(connection, rows.all())):
            raise NotFound(f"there is no transfer {wanted}")

    async def entries(shard: Corridor) -> list[Json]:
        async with shard.database.connect() as connection:
            return list((await trail_of(connection, found[0]["reference"]))["entries"])

    booked = [each for some in (await app.shards.ask_all(entries)).by_shard.values() for each in some]
    return found[0] | {"entries": sorted(booked, key=lambda each: each["kind"] != "transfer.debit")}


async def list_transfers(
    app: Corridor,
    *,
    source: str | None = None,
    destination: str | None = None,
    state: State | None = None,
    limit: int = 100,
    cursor: str | None = None,
) -> Page:
    """Newest first."""
    names = {"source": source, "destination": destination}
    values = {role: customer_name(name) for role, name in names.items() if name is not None}

    async def read(shard: Corridor, last: Json | None, count: int) -> list[Json]:
        given = values | (last or {})
        conditions = [sql for name, sql in _CONDITIONS.items() if name in given]
        where = " and ".join([f"state = '{State(state)}'" if state else "true", *conditions])
        sql = text(f"{_SELECT} where {where} order by created_at desc, p.id desc limit :count")
        async with snapshot(shard.database) as connection:
            return await _describe_all(
                connection, (await connection.execute(sql, given | {"count": count})).all()
            )

    only = await app.shards.of_customer(values["source"]) if "source" in values else None
    return await paged(app, read, key={"created_at": Time, "id": Uuid}, limit=limit, cursor=cursor, only=only)


def as_started(transfer: "Started") -> Json:
    """As it stood when it was created, so that every repeat of the request can be told the same."""
    at = datetime.fromisoformat(transfer.input["created_at"])
    steps = [StepView(each, StepStatus.PENDING, {}) for each in TRANSFER.plan]
    saga = SagaView(transfer.id, TRANSFER.kind, Status.RUNNING, transfer.input, None, None, at, at, steps)
    return _describe(saga, State.STARTED, None)


async def _describe_all(connection: AsyncConnection, rows: Sequence[Any]) -> list[Json]:
    sagas = await view_sagas(connection, [row.id for row in rows])
    return [_describe(sagas[row.id], row.state, row.approval) for row in rows]


def _describe(saga: SagaView, state: str, approval: Json | None) -> Json:
    terms = saga.input
    return {
        "id": saga.id,
        "key": terms["key"],
        "from": terms["customer"],
        "to": terms["destination"],
        "status": saga.status,
        "state": state,
        "reason": reason_of(saga),
        "waiting_for": saga.waiting_for,
        "approval": approval,
        "reference": terms["reference"],
        "asset": Asset(terms["asset"]).code,
        "amount": format_amount(terms["amount"]),
        "steps": [{"name": step.name, "status": step.status} for step in saga.steps],
        "created_at": datetime.fromisoformat(terms["created_at"]),
        "updated_at": saga.updated_at,
    }
