"""How many payouts there were, and how they came out, from the rollup that schema.sql keeps."""

from collections import Counter, defaultdict
from datetime import timedelta

from corridor.app import Corridor
from corridor.errors import CorridorError
from corridor.metrics.reading import rows_by_shard
from corridor.plain import Json
from ledger import Asset, format_amount

MOST_DAYS = 3660
_MOST_DAYS_BY_HOUR = 3

# The outer join gives the database's time even when there are no payouts.
_VOLUMES = """
    select latest, v.* from date_trunc(:span, now(), 'UTC') latest left join lateral (
        select starts_at, route, asset, outcome,
               sum(payouts)::bigint as payouts, sum(amount) as amount, sum(fees) as fees
        from payout_volumes where span = :span and starts_at > latest - :length and starts_at <= latest
        group by 1, 2, 3, 4 having sum(payouts) <> 0
    ) v on true
"""


async def volumes(app: Corridor, *, days: int = 30) -> Json:
    """The payouts created in the last `days`, each under the outcome that it has now.

    `periods` has the start of each `span`, a day or an hour in UTC, oldest first; the last is under way.
    `rows` has `at`, `route`, `asset`, `outcome`, `payouts`, `amount` and `fees`, and leaves out what is zero.
    `totals` is the same without `at`.
    """
    if not 1 <= days <= MOST_DAYS:
        raise CorridorError(f"volumes can be shown for 1 to {MOST_DAYS} days")
    length = timedelta(days=days)
    span, step = ("hour", timedelta(hours=1)) if days <= _MOST_DAYS_BY_HOUR else ("day", timedelta(days=1))
    answers = await rows_by_shard(app, _VOLUMES, span=span, length=length)
    latest = max(rows[0].latest for rows in answers.by_shard.values())
    periods = [latest - step * back for back in reversed(range(length // step))]

    by_period: dict[tuple[object, ...], Counter[str]] = defaultdict(Counter)
    totals: dict[tuple[object, ...], Counter[str]] = defaultdict(Counter)
    for rows in answers.by_shard.values():
        for _, at, route, asset, outcome, payouts, amount, fees in rows:
            if at is not None and at >= periods[0]:
                key = route, Asset(asset).code, outcome
                for sums in (by_period[at, *key], totals[key]):
                    sums["payouts"] += payouts
                    sums["amount"] += int(amount)
                    sums["fees"] += int(fees)
    return {
        "span": span,
        "periods": periods,
        "rows": _shown(by_period, "at", "route", "asset", "outcome"),
        "totals": _shown(totals, "route", "asset", "outcome"),
        "unreachable": answers.unreachable,
    }


def _shown(groups: dict[tuple[object, ...], Counter[str]], *names: str) -> list[Json]:
    return [
        {
            **dict(zip(names, key, strict=True)),
            "payouts": sums["payouts"],
            "amount": format_amount(sums["amount"]),
            "fees": format_amount(sums["fees"]),
        }
        for key, sums in sorted(groups.items())
    ]
