"""The metrics that are read from the database, so every process gives the same ones.

Labels come from the settings and from fixed lists, never from customers or recipients.
"""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress

from prometheus_client import Metric
from sqlalchemy.exc import SQLAlchemyError

from corridor.app import Corridor
from corridor.metrics.anchor_health import STATES, anchor_health
from corridor.metrics.reading import rows_by_shard
from corridor.metrics.standing import WAITING, standing
from corridor.pauses import EVERYTHING
from corridor.payouts.outcomes import Outcome
from corridor.plain import Json
from corridor.shards import QUICK_SECONDS, ShardDown
from ledger import UNIT
from ledger.accounts import HELD, OWED, PLEDGED

Sample = tuple[str, float | str, Mapping[str, object]]

MEANINGS = {
    "shard_up": "Whether the shard's database answers. While it does not, its other figures are left out.",
    "workers": "Workers whose heartbeat is fresh.",
    "payouts_pending": "Payouts that have no outcome yet.",
    "payouts_pending_age_seconds": "The age of the oldest of those.",
    "payouts_created_total": "Payouts that were accepted.",
    "payout_outcomes_total": "Payouts that have come to each outcome.",
    "payout_amount": "What the payouts that now have each outcome come to.",
    "queue_depth": "Sagas that are due, and that no worker has taken.",
    "queue_age_seconds": "How long the oldest of those has been due.",
    "webhooks_pending": "Deliveries to enabled endpoints that are still to be made, or to be tried again.",
    "webhooks_pending_age_seconds": "The age of the oldest of those.",
    "channels": "Channel accounts, busy or free.",
    "follower_lag_seconds": "The age of the latest ledger that has been read.",
    "balance": "What the accounts of each kind hold or owe, by the books.",
    "cover": "What is there to pay customers from.",
    "owed": "What customers are owed.",
    "waiting": "What waits for a person, by queue.",
    "waiting_age_seconds": "How long the oldest in each queue has waited.",
    "reconciliation_age_seconds": "The time since a reconciliation last ended, or infinity if none has.",
    "reconciliation_incomplete": "Whether that one could not read a source.",
    "paused": "Whether a person has paused the route, or with * all sending.",
    "anchor_state": "1 for the worst state in which a worker sees the anchor.",
    "anchor_outstanding": "What the anchor has been sent and has not delivered.",
    "anchor_cap_used_ratio": "That as a share of its cap, on the shard where it is highest.",
}
_OUTCOMES = """
    select route, split_part(asset, ':', 1), outcome, sum(reached)::bigint, sum(amount)
    from payout_volumes where span = 'ever' group by 1, 2, 3
"""


async def read_metrics(app: Corridor) -> list[Metric]:
    samples: list[Sample] = []
    reached: list[int] = []
    # A scrape must succeed just when the database does not.
    with suppress(SQLAlchemyError, ShardDown, TimeoutError):
        async with asyncio.timeout(2 * QUICK_SECONDS):
            for shard in (await standing(app, most_counted=None))["shards"]:
                own = {"shard": shard["shard"]}
                samples += [(name, value, {**own, **labels}) for name, value, labels in _of_shard(app, shard)]
                reached.append(shard["shard"])
            samples += await _outcomes(app)
            samples += [each for anchor in await anchor_health(app) for each in _of_anchor(anchor)]
    samples += [("shard_up", each.shard in reached, {"shard": each.shard}) for each in app.shards.all]

    metrics = {
        name: Metric(
            f"corridor_{name.removesuffix('_total')}",
            meaning,
            "counter" if name.endswith("_total") else "gauge",
        )
        for name, meaning in MEANINGS.items()
    }
    for name, value, labels in samples:
        metrics[name].add_sample(f"corridor_{name}", {key: str(labels[key]) for key in labels}, float(value))
    return list(metrics.values())


def _of_shard(app: Corridor, shard: Json) -> Iterator[Sample]:
    yield "workers", shard["workers"], {}
    yield "payouts_pending", shard["queue"]["pending"], {}
    yield "payouts_pending_age_seconds", shard["oldest_pending"]["age_seconds"], {}
    yield "queue_depth", shard["queue"]["due"], {}
    yield "queue_age_seconds", shard["queue"]["age_seconds"], {}
    yield "webhooks_pending", shard["webhooks"]["count"], {}
    yield "webhooks_pending_age_seconds", shard["webhooks"]["age_seconds"], {}
    for state, count in shard["channels"].items():
        yield "channels", count, {"state": state}
    if shard["follower"]:
        yield "follower_lag_seconds", shard["follower"]["lag_seconds"], {}
    for cover in shard["cover"]:
        for name in ("cover", "owed"):
            yield name, cover[name], {"asset": cover["asset"]}
        for kind in (*HELD, *PLEDGED, *OWED):
            yield "balance", cover[kind], {"asset": cover["asset"], "kind": kind}
    for queue in WAITING:
        yield "waiting", shard[queue]["count"], {"queue": queue}
        yield "waiting_age_seconds", shard[queue]["age_seconds"], {"queue": queue}
    run = shard["reconciliation"] or {"age_seconds": "inf", "status": None}
    yield "reconciliation_age_seconds", run["age_seconds"], {}
    yield "reconciliation_incomplete", run["status"] == "incomplete", {}
    paused = {each["route"] for each in shard["pauses"]}
    for route in (EVERYTHING, *app.settings.routes):
        yield "paused", route in paused, {"route": route}


async def _outcomes(app: Corridor) -> list[Sample]:
    """By shard, or one that is down would look like a counter that was reset."""
    samples: list[Sample] = []
    for shard, rows in (await rows_by_shard(app, _OUTCOMES)).by_shard.items():
        # From zero, so that Prometheus sees the first of each as an increase.
        counts = Counter({(route, each.value): 0 for route in app.settings.routes for each in Outcome})
        for route, asset, outcome, reached, amount in rows:
            counts[route, outcome] += reached
            labels = {"shard": shard, "route": route, "asset": asset, "outcome": outcome}
            samples.append(("payout_amount", amount / UNIT, labels))
        for (route, outcome), count in counts.items():
            labels = {"shard": shard, "route": route}
            if outcome == Outcome.PENDING:
                samples.append(("payouts_created_total", count, labels))
            else:
                samples.append(("payout_outcomes_total", count, labels | {"outcome": outcome}))
    return samples


def _of_anchor(anchor: Json) -> Iterator[Sample]:
    own = {"anchor": anchor["name"]}
    for state in STATES:
        yield "anchor_state", anchor["state"] == state, own | {"state": state}
    for each in anchor["outstanding"]:
        yield "anchor_outstanding", each["amount"], own | {"asset": each["asset"]}
        yield "anchor_cap_used_ratio", each["used"], own | {"asset": each["asset"]}
