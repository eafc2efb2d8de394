"""One statement, put to every shard."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row, text

from corridor.app import Corridor
from corridor.shards import QUICK_SECONDS, Answers

Json = dict[str, Any]
Rows = Sequence[Row[*tuple[Any, ...]]]


async def rows_of(shard: Corridor, sql: str, **values: object) -> Rows:
    async with shard.database.connect() as connection:
        await connection.execution_options(isolation_level="AUTOCOMMIT")
        return (await connection.execute(text(sql), values)).all()


async def rows_by_shard(app: Corridor, sql: str, **values: object) -> Answers[Rows]:
    return await app.shards.ask_all(lambda shard: rows_of(shard, sql, **values), seconds=QUICK_SECONDS)
