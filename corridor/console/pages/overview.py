"""What needs a person now, and then how things stand."""

import asyncio
from typing import Any

from starlette.responses import Response

from corridor.console.charts import stacked
from corridor.console.visits import Pages, Visit
from corridor.metrics.anchor_health import anchor_health
from corridor.metrics.heartbeats import workers_seen
from corridor.metrics.standing import standing
from corridor.metrics.volumes import volumes
from corridor.screening.approvals import list_waiting

pages = Pages()

_SPANS = {"1": "24 hours", "7": "7 days", "30": "30 days", "90": "90 days"}
_OUTCOMES = ("delivered", "pending", "cancelled", "refused", "refunded", "returned", "written_off")
_VOLUMES = ("delivered", "pending", "not_delivered")


@pages.get("/")
async def overview(visit: Visit) -> Response:
    app, days = visit.app, asked if (asked := visit.asked("days")) in _SPANS else "7"
    now, moved, anchors, workers, waiting = await asyncio.gather(
        standing(app),
        volumes(app, days=int(days)),
        anchor_health(app),
        workers_seen(app),
        list_waiting(app, limit=1),
    )
    periods, rows = moved["periods"], moved["rows"]
    amounts = {
        asset: stacked(
            periods, (each for each in rows if each["asset"] == asset), "amount", _volume, _VOLUMES
        )
        for asset in app.settings.assets
    }
    return await visit.show(
        "overview.html",
        standing=now,
        oldest_approval=waiting.data[0]["created_at"] if waiting.data else None,
        anchors=anchors,
        workers=workers,
        days=days,
        spans=_SPANS,
        span=moved["span"],
        amounts=amounts,
        outcomes=stacked(periods, rows, "payouts", lambda row: row["outcome"], _OUTCOMES),
    )


def _volume(row: dict[str, Any]) -> str:
    return row["outcome"] if row["outcome"] in _VOLUMES else "not_delivered"
