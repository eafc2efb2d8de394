"""The answer to a scrape: this process's own metrics, and the database's as they are just now."""

from collections.abc import Iterable

from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Metric,
    ProcessCollector,
    generate_latest,
)
from starlette.responses import Response

from corridor.app import Corridor
from corridor.metrics.of_database import read_metrics
from ledger.batching import Batcher


class Exposition:
    def __init__(self, app: Corridor) -> None:
        self._app = app
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._latest: list[Metric] = []
        # However many scrape at once, they take no more of the pool than one does.
        self._scrapes: Batcher[None, bytes] = Batcher(self._read_for_all)

    async def response(self) -> Response:
        return Response(await self._scrapes.submit(None), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    def collect(self) -> Iterable[Metric]:
        return [*self._latest, *self.registry.collect()]

    async def _read_for_all(self, scrapes: list[None]) -> list[bytes]:
        self._latest = await read_metrics(self._app)
        return [generate_latest(self)] * len(scrapes)
