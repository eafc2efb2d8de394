"""Batches as every interface shows them."""

from sqlalchemy import text

from corridor.app import Corridor
from corridor.batches.rows import PART_SIZE, part_from
from corridor.errors import NotFound
from corridor.paging import Number, Page, Time, Uuid, paged
from corridor.plain import Json
from corridor.text import typed_id

# It has expired at its time, whether or not a worker has come round to it.
_SELECT = """
    select id::text, file_name,
           case when status = 'ready' and expires_at <= now() then 'expired' else status end as status,
           (select waiting_for from sagas s where s.id = b.id and not leased) as waiting_for,
           created, refused, uploaded_by, confirmed_by, created_at,
           case when status = 'ready' then expires_at end as expires_at, finished_at, summary
    from batches b
"""


async def find_batch(app: Corridor, batch_id: str) -> tuple[Corridor, Json]:
    """With the shard that keeps it, and without its errors."""
    wanted = typed_id(batch_id, "a batch id")
    if home := await app.shards.having("select true from batches where id = cast(:id as uuid)", id=wanted):
        async with home.database.connect() as connection:
            found = await connection.execute(text(f"{_SELECT} where id = cast(:id as uuid)"), {"id": wanted})
        if row := found.mappings().one_or_none():
            return home, _describe(dict(row))
    raise NotFound(f"there is no batch {wanted}")


async def get_batch(app: Corridor, batch_id: str) -> Json:
    """With its first 1,000 errors and warnings."""
    home, batch = await find_batch(app, batch_id)
    return batch | {"errors": await errors_in_part(home, batch, 0)}


async def list_batches(app: Corridor, *, limit: int = 100, cursor: str | None = None) -> Page:
    """Newest first, with only the numbers of their errors and warnings."""

    async def read(shard: Corridor, last: Json | None, count: int) -> list[Json]:
        where = "where (created_at, b.id) < (:created_at, cast(:id as uuid))" if last else ""
        sql = text(f"{_SELECT} {where} order by created_at desc, b.id desc limit :count")
        async with shard.database.connect() as connection:
            rows = (await connection.execute(sql, (last or {}) | {"count": count})).mappings()
        return [{name: it for name, it in _describe(dict(row)).items() if name != "warnings"} for row in rows]

    return await paged(app, read, key={"created_at": Time, "id": Uuid}, limit=limit, cursor=cursor)


async def list_errors(app: Corridor, batch_id: str, *, limit: int = 100, cursor: str | None = None) -> Page:
    home, batch = await find_batch(app, batch_id)

    async def read(_: Corridor, last: Json | None, count: int) -> list[Json]:
        part, skipped = divmod(min(last["number"], batch["error_count"]) if last else 0, PART_SIZE)
        found: list[Json] = []
        while len(found) < skipped + count and (more := await errors_in_part(home, batch, part)):
            found, part = found + more, part + 1
        return found[skipped : skipped + count]

    return await paged(app, read, key={"number": Number}, limit=limit, cursor=cursor, only=home)


async def errors_in_part(home: Corridor, batch: Json, number: int) -> list[Json]:
    part = await part_from(home, batch["id"], number) if batch["status"] == "invalid" else None
    return (
        [{"number": at} | each for at, each in enumerate(part.items, number * PART_SIZE + 1)] if part else []
    )


def _describe(row: Json) -> Json:
    summary: Json = row.pop("summary")
    left = summary["rows"] - summary["existing"] - row["created"] - row["refused"]
    return row | summary | {"waiting": left if row["status"] in ("ready", "paying") else 0}
