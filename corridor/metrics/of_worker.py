"""A worker's `/metrics`, with how long its steps take and how its calls to anchors end."""

from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import ExitStack, asynccontextmanager
from functools import cache

import structlog
from prometheus_client import Histogram, Metric
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from corridor.api.serving import serving
from corridor.app import Corridor
from corridor.metrics.exposition import Exposition

log = structlog.get_logger()

_BUCKETS = (0.01, 0.05, 0.25, 1, 2.5, 5, 10, 20, 30, 60, 120)  # A ledger closes in about 5 s.


@asynccontextmanager
async def serving_metrics(app: Corridor, host: str, port: int) -> AsyncIterator[None]:
    exposition = Exposition(app)
    exposition.registry.register(_AnchorCalls(app))
    steps = Histogram(
        "corridor_step_seconds",
        "Attempts at a step or its undo, each until it ends, fails or begins to wait.",
        ["kind", "step"],
        buckets=_BUCKETS,
        registry=exposition.registry,
    )
    labelled = cache(steps.labels)

    def observe(kind: str, step: str, seconds: float) -> None:
        labelled(kind, step).observe(seconds)

    async def get_metrics(_: Request) -> Response:
        return await exposition.response()

    with ExitStack() as cleanup:
        for shard in app.shards.all:
            shard.engine.observers.append(observe)
            cleanup.callback(shard.engine.observers.remove, observe)
        async with serving(Starlette(routes=[Route("/metrics", get_metrics)]), host=host, port=port) as url:
            log.info("serving metrics", url=f"{url}/metrics")
            yield


class _AnchorCalls(Collector):
    def __init__(self, app: Corridor) -> None:
        self._app = app

    def collect(self) -> Iterable[Metric]:
        calls = CounterMetricFamily(
            "corridor_anchor_calls", "Calls to anchors. A refusal is an answer.", labels=["anchor", "result"]
        )
        for name in self._app.settings.anchors:
            results = sum((each.rails.gate(name).results for each in self._app.shards.all), Counter[str]())
            for result in ("answered", "failed"):
                calls.add_metric([name, result], results[result])
        return [calls]
