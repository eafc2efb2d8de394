"""How each anchor has been answering the workers, and how much of our money it has."""

from collections import defaultdict
from datetime import datetime, timedelta

from corridor.app import Corridor
from corridor.metrics.heartbeats import IS_ALIVE
from corridor.metrics.reading import rows_by_shard
from corridor.plain import Json
from ledger import format_amount

STATES = ("unknown", "answering", "failing", "paused")  # From best to worst.

_ANCHORS = f"""
    select (
        select coalesce(json_agg(json_build_array(seen_at, anchors)), '[]') from workers where {IS_ALIVE}
    ), (
        select coalesce(json_agg(json_build_array(owner, asset, balance)), '[]') from ledger_accounts
        where owner = any(cast(:names as text[])) and kind = 'anchor'
    )
"""


async def anchor_health(app: Corridor) -> list[Json]:
    """`state` is the worst that any live worker sees: `unknown` if none has asked it anything yet.

    A cap holds for each asset on each shard, so `cap` is their sum, and `used` the fullest one's share.
    """
    settings = app.settings
    answers = await rows_by_shard(app, _ANCHORS, names=list(settings.anchors))
    reports: dict[str, list[Json]] = defaultdict(list)
    held: dict[tuple[str, str], list[int]] = defaultdict(list)
    for ((beats, balances),) in answers.by_shard.values():
        for seen_at, anchors in beats:
            for name, report in anchors.items():
                reports[name].append(report | {"at": datetime.fromisoformat(seen_at)})
        for name, asset, balance in balances:
            held[name, asset].append(balance)

    health = []
    for name, anchor in settings.anchors.items():
        seen = reports[name]
        routes = {key: each for key, each in settings.routes.items() if name in each.anchors}
        paid_in = {each.asset for each in routes.values()}
        outstanding = [
            {
                "asset": asset.code,
                "amount": format_amount(sum(held[name, asset])),
                "cap": format_amount(anchor.max_outstanding * len(answers.by_shard)),
                "used": max(held[name, asset], default=0) / max(anchor.max_outstanding, 1),
            }
            for asset in settings.all_assets
            if asset.code in paid_in or held[name, asset]
        ]
        health.append(
            {
                "name": name,
                "routes": list(routes),
                "state": max((each["state"] for each in seen), key=STATES.index, default="unknown"),
                "answered_at": _latest(seen, "answered_ago"),
                "failed_at": _latest(seen, "failed_ago"),
                "answer_seconds": max(filter(None, (each["answer_seconds"] for each in seen)), default=None),
                "outstanding": outstanding,
            }
        )
    return health


def _latest(reports: list[Json], ago: str) -> datetime | None:
    times = [each["at"] - timedelta(seconds=each[ago]) for each in reports if each[ago] is not None]
    return max(times, default=None)
