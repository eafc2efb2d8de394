"""Reconciling every shard, as one report."""

from typing import Any

from corridor.app import Corridor
from corridor.plain import Json
from corridor.reconciling.job import reconcile
from corridor.shards import ShardDown

_WORST_FIRST = ["incomplete", "breaks", "clean"]


async def reconcile_all(app: Corridor, **options: Any) -> Json:
    """With one shard, its report. With more, their breaks together, and each one's report under `shards`."""
    if len(app.shards.all) == 1:
        return await reconcile(app, **options)
    answers = await app.shards.ask_all(lambda shard: reconcile(shard, **options), seconds=None)
    reports: list[Json] = [report | {"shard": number} for number, report in answers.by_shard.items()]
    unreadable = [str(ShardDown(each)) for each in answers.unreachable]
    unreadable += [cause for each in reports for cause in each["unreadable"]]
    return {
        "status": "incomplete"
        if unreadable
        else min((each["status"] for each in reports), key=_WORST_FIRST.index),
        "open_breaks": sum(each["open_breaks"] for each in reports),
        "unreadable": list(dict.fromkeys(unreadable)),
        "breaks": [found for each in reports for found in each["breaks"]],
        "shards": reports,
    }
