"""How much waits for a person, for the menu of every page."""

from typing import Any

from corridor.app import Corridor
from corridor.metrics.reading import rows_by_shard
from corridor.metrics.standing import WAITING
from corridor.operators.approvals import LIFE

MOST_COUNTED = 100

_QUEUES = WAITING | {"approvals": "from approvals where verdict is null"}
_COUNTS = "select now(), array(select route from pauses) as paused, " + ", ".join(
    f"(select count(*) from (select {rows} limit {MOST_COUNTED}) waiting) as {name}"
    for name, rows in _QUEUES.items()
)


async def count_queues(app: Corridor) -> dict[str, Any]:
    """Each up to `MOST_COUNTED`. With the database's time, what is paused, and the shards that are down."""
    answers = await rows_by_shard(app, _COUNTS, life=LIFE)
    rows = [row for (row,) in answers.by_shard.values()]
    return {name: sum(getattr(each, name) for each in rows) for name in _QUEUES} | {
        "now": rows[0].now,
        "paused": sorted({route for each in rows for route in each.paused}),
        "unreachable": answers.unreachable,
    }
