"""Runs and breaks, of all shards, a page at a time."""

from sqlalchemy import text

from corridor.app import Corridor
from corridor.errors import NotFound
from corridor.paging import Number, Page, Time, paged
from corridor.plain import Json
from reconciliation import breaks

_RUN = """
    id as run, started_at, ended_at, is_full as full, status, summary -> 'ledger' -> 'sequence' as ledger,
    summary -> 'open_breaks' as open_breaks, summary -> 'seal' ->> 'hash' as seal
"""
_RUNS = f"select {_RUN} from reconciliation_runs {{where}} order by id desc limit :count"


async def list_breaks(
    app: Corridor, status: str | None = None, *, limit: int = 100, cursor: str | None = None
) -> Page:
    """Oldest first."""

    async def read(shard: Corridor, last: Json | None, count: int) -> list[Json]:
        async with shard.database.connect() as connection:
            return await breaks.breaks_after(connection, status, last, count)

    key = {"since": Time, "id": Number}
    return await paged(app, read, key=key, limit=limit, cursor=cursor, descending=False)


async def get_run(app: Corridor, number: int) -> Json:
    async with app.shards.of_row(number).database.connect() as connection:
        sql = text(f"select {_RUN}, summary from reconciliation_runs where id = :run")
        if run := (await connection.execute(sql, {"run": number})).mappings().one_or_none():
            return dict(run)
    raise NotFound(f"there is no reconciliation {number}")


async def list_runs(app: Corridor, *, limit: int = 100, cursor: str | None = None) -> Page:
    """Newest first."""

    async def read(shard: Corridor, last: Json | None, count: int) -> list[Json]:
        async with shard.database.connect() as connection:
            sql = text(_RUNS.format(where="where (started_at, id) < (:started_at, :run)" if last else ""))
            rows = await connection.execute(sql, (last or {}) | {"count": count})
        return [dict(each) for each in rows.mappings()]

    return await paged(app, read, key={"started_at": Time, "run": Number}, limit=limit, cursor=cursor)
