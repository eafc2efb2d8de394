"""Which sagas wait for a person."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

from sqlalchemy import TextClause, text
from sqlalchemy.ext.asyncio import AsyncConnection

from corridor.app import Corridor
from corridor.database.connection import snapshot
from corridor.errors import NotFound
from corridor.paging import Page, Time, Uuid, paged, whole
from corridor.payouts.terms import PARTNER
from corridor.saga import SagaView, view_sagas
from corridor.shards import Answers
from corridor.text import one_line, typed_id
from corridor.trail import reason_of
from ledger import Asset, format_amount

_CONDITIONS = {
    "status": "status = :status",
    "route": "input ->> 'route' = :route",
    "anchor": """:anchor = coalesce(
        (select state ->> 'anchor' from saga_steps where saga_id = id and name = 'partner.payout'),
        input ->> 'anchor'
    )""",
    "customer": "input ->> 'customer' = :customer",
    "containing": "strpos(lower(error ->> 'message'), lower(:containing)) > 0",
    "after": "updated_at > :after",
    "until": "updated_at <= :until",
    "id": "(updated_at, s.id) > (:since, cast(:id as uuid))",
}
_ALL = 10**9


@dataclass(frozen=True)
class Filter:
    """What is left out matches everything."""

    status: str | None = None
    route: str | None = None
    anchor: str | None = None
    customer: str | None = None
    containing: str | None = None  # In its reason.
    after: datetime | None = None  # When it came to wait.
    until: datetime | None = None


async def list_reviews(
    app: Corridor, wanted: Filter | None = None, *, limit: int | None = None
) -> list[dict[str, Any]]:
    """Longest waiting first."""
    return whole(await page_of_reviews(app, wanted, limit=limit or _ALL))


async def page_of_reviews(
    app: Corridor, wanted: Filter | None = None, *, limit: int = 100, cursor: str | None = None
) -> Page:
    values = _values_of(wanted)

    async def read(shard: Corridor, last: dict[str, Any] | None, count: int) -> list[dict[str, Any]]:
        given = values | (last or {})
        async with snapshot(shard.database) as connection:
            reviews = []
            for ids in (await connection.scalars(_listing(given), given | {"count": count})).partitions(1000):
                sagas = await view_sagas(connection, ids)
                reviews += [summary(sagas[each]) for each in ids]
        return reviews

    return await paged(
        app, read, key={"since": Time, "id": Uuid}, limit=limit, cursor=cursor, descending=False
    )


async def waiting_ids(app: Corridor, wanted: Filter) -> Answers[list[str]]:
    """Shard by shard, since one decision covers the sagas of one."""
    values = _values_of(wanted)

    async def read(shard: Corridor) -> list[str]:
        async with shard.database.connect() as connection:
            return list(await connection.scalars(_listing(values), values | {"count": _ALL}))

    return await app.shards.ask_all(read)


def summary(saga: SagaView) -> dict[str, Any]:
    terms = saga.input
    return {
        "id": saga.id,
        "kind": terms.get("kind", saga.kind),
        "payout": terms.get("payout"),
        "status": saga.status,
        "since": saga.updated_at,
        "customer": terms.get("customer"),
        "route": terms.get("route"),
        "anchor": saga.state_of(PARTNER).get("anchor", terms.get("anchor")),
        "asset": Asset(terms["asset"]).code,
        "amount": format_amount(terms["amount"]),
        "reason": reason_of(saga),
    }


async def cases_of(connection: AsyncConnection, typed_ids: Sequence[str]) -> list[SagaView]:
    """The sagas with these ids. A payout that has had a return stands for that return."""
    ids = [typed_id(each, "the id of a payout or a treasury move") for each in typed_ids]
    sql = text("select id::text, return_id::text from payouts where id = any(cast(:ids as uuid[]))")
    returns = {row[0]: row[1] for row in await connection.execute(sql, {"ids": ids})}
    ids = list(dict.fromkeys(returns.get(each) or each for each in ids))
    sagas = await view_sagas(connection, ids)
    # A batch's sagas move no money, and never wait for a review.
    if unknown := [each for each in ids if each not in sagas or "reference" not in sagas[each].input]:
        raise NotFound(f"there is no payout or treasury move {unknown[0]}")
    return [sagas[each] for each in ids]


def _values_of(wanted: Filter | None) -> dict[str, object]:
    return {
        each.name: one_line(value, f"the {each.name} filter", most=500) if isinstance(value, str) else value
        for each in fields(Filter)
        if (value := getattr(wanted, each.name, None)) is not None
    }


def _listing(given: dict[str, object]) -> TextClause:
    conditions = [sql for name, sql in _CONDITIONS.items() if name in given]
    where = " and ".join(["status in ('manual_review', 'stuck')", *conditions])
    return text(f"select s.id::text from sagas s where {where} order by updated_at, s.id limit :count")
