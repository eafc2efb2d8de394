"""How things stand just now. No part of it reads ended payouts, so history does not slow it."""

from datetime import datetime
from typing import Any

from corridor.app import Corridor
from corridor.metrics.cover import cover_of
from corridor.metrics.heartbeats import IS_ALIVE
from corridor.metrics.reading import rows_by_shard
from corridor.operators.approvals import LIFE
from corridor.plain import Json

MOST_COUNTED = 10_000

WAITING = {
    "reviews": "updated_at as since from sagas where status = 'manual_review'",
    "stuck": "updated_at as since from sagas where status = 'stuck'",
    "proposals": """
        created_at as since from proposals where status in ('open', 'approved') and created_at > now() - :life
    """,
    "approvals": "created_at as since from approvals where verdict is null",
    "breaks": "since from reconciliation_breaks where gone_at is null and status = 'open'",
}
_PARTS = {
    name: f"select json_build_object('count', count(*), 'since', min(since)) from (select {rows}) waiting"
    for name, rows in WAITING.items()
} | {
    # The index has the work under way apart from new work, so each is read from its own start.
    "queue": """
        select json_build_object('due', sum(due), 'since', min(since), 'pending', (
            select coalesce(sum(payouts), 0) from payout_volumes where span = 'ever' and outcome = 'pending'
        )) from unnest(array[false, true]) queue, lateral (
            select count(*) as due from (
                select from sagas where queued = queue and wake_at <= now() limit cast(:most as bigint)
            ) some_due
        ) depth, lateral (
            select min(wake_at) as since from sagas where queued = queue and wake_at <= now()
        ) oldest
    """,
    "oldest_pending": """
        select json_build_object('since', min(created_at)) from payouts where outcome = 'pending'
    """,
    "webhooks": """
        select json_build_object('count', coalesce(sum(pending), 0), 'since', min(since))
        from webhook_endpoints w, lateral (
            select count(*) as pending from (
                select from webhook_deliveries where endpoint_id = w.id and due_at is not null
                limit cast(:most as bigint)
            ) some_pending
        ) depth, lateral (
            select min(created_at) as since from webhook_deliveries
            where endpoint_id = w.id and status = 'pending'
        ) oldest
        where w.deleted_at is null and w.enabled
    """,
    "channels": """
        select json_build_object('busy', count(movement), 'free', count(*) - count(movement))
        from channels where status = 'active' or movement is not null
    """,
    "follower": """
        select json_build_object(
            'ledger', ledger, 'quiet', quiet_until is not null,
            'lag_seconds', greatest(extract(epoch from now() - closed_at), 0)::float8
        ) from stellar_history where only_row
    """,
    "balances": """
        select coalesce(json_agg(json_build_array(asset, kind, balance)), '[]') from (
            select asset, kind, sum(balance) as balance from ledger_accounts group by 1, 2
        ) sums
    """,
    "reconciliation": """
        select json_build_object('run', id, 'status', status, 'full', is_full, 'ended_at', ended_at)
        from reconciliation_runs where ended_at is not null order by id desc limit 1
    """,
    "pauses": "select coalesce(json_agg(pauses order by route), '[]') from pauses",
    "workers": f"select count(*) from workers where {IS_ALIVE}",
}
_STANDING = "select now(), " + ", ".join(f"({sql}) as {name}" for name, sql in _PARTS.items())
_MERGED = (*WAITING, "queue", "oldest_pending", "webhooks", "channels")
_TIMES = ("since", "ended_at", "paused_at")
_VERDICTS = ("clean", "incomplete", "breaks")  # From best to worst.


async def standing(app: Corridor, *, most_counted: int | None = MOST_COUNTED) -> Json:
    """The whole company's figures, with each shard's own under `shards`.

    `queue`: `pending` payouts; sagas that are `due` for a worker, and `more` if counting them was cut short.
    `webhooks` that are pending, and each of `WAITING`, have a `count`.
    They, `queue` and `oldest_pending` have `since` and `age_seconds`.
    `follower` and `reconciliation` are the worst shard's, and None if one has had none yet.
    """
    answers = await rows_by_shard(app, _STANDING, life=LIFE, most=most_counted)
    shards = [
        _of_shard(app, number, row._asdict(), most_counted) for number, (row,) in answers.by_shard.items()
    ]
    balances = [each for shard in shards for each in shard.pop("balances")]
    followers, runs = [each["follower"] for each in shards], [each["reconciliation"] for each in shards]
    pauses = {each["route"]: each for shard in shards for each in shard["pauses"]}
    return {
        **{name: _merged([each[name] for each in shards]) for name in _MERGED},
        "follower": max(followers, key=lambda each: each["lag_seconds"]) if all(followers) else None,
        "cover": cover_of(balances, app.settings.all_assets),
        "reconciliation": max(runs, key=_badness) if all(runs) else None,
        "pauses": [pauses[route] for route in sorted(pauses)],
        "shards": shards,
        "unreachable": answers.unreachable,
    }


def _of_shard(app: Corridor, number: int, parts: Json, most_counted: int | None) -> Json:
    now = parts.pop("now")
    for part in (*parts.values(), *parts["pauses"]):
        for name in _TIMES:
            if isinstance(part, dict) and name in part:
                part[name] = part[name] and datetime.fromisoformat(part[name])
                part["age_seconds"] = max((now - (part[name] or now)).total_seconds(), 0)
    parts["queue"]["more"] = most_counted is not None and parts["queue"]["due"] >= most_counted
    return {"shard": number, **parts, "cover": cover_of(parts["balances"], app.settings.all_assets)}


def _merged(parts: list[Json]) -> Json:
    def merge(name: str, values: list[Any]) -> Any:
        if name == "since":
            return min(filter(None, values), default=None)
        return max(values) if name in ("age_seconds", "more") else sum(values)

    return {name: merge(name, [each[name] for each in parts]) for name in parts[0]}


def _badness(run: Json) -> tuple[int, float]:
    return _VERDICTS.index(run["status"]), run["age_seconds"]
