"""One statement, put to every shard."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row

from corridor.app import Corridor
from corridor.shards import QUICK_SECONDS, Answers
from ledger.batching import run_alone

Rows = Sequence[Row[*tuple[Any, ...]]]


async def rows_by_shard(app: Corridor, sql: str, **values: object) -> Answers[Rows]:
    return await app.shards.ask_all(
        lambda shard: run_alone(shard.database, sql, **values), seconds=QUICK_SECONDS
    )
