"""The API's `/metrics`, and the count and duration of its requests."""

from collections.abc import Awaitable
from functools import cache
from http import HTTPMethod
from time import perf_counter

from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from corridor.api.guard import resource
from corridor.app import Corridor
from corridor.metrics.exposition import Exposition

_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_METHODS = frozenset(map(str, HTTPMethod))


def watch_api(api: FastAPI, app: Corridor) -> None:
    exposition, routes = Exposition(app), resource("metrics", prefix="")

    @routes.get("/metrics", response_class=PlainTextResponse)
    async def get_metrics() -> Response:
        """In Prometheus's text format."""
        return await exposition.response()

    api.include_router(routes)
    requests = Histogram(
        "corridor_request_seconds",
        "Requests to the API, by the template of their path.",
        ["method", "route", "status"],
        buckets=_BUCKETS,
        registry=exposition.registry,
    )
    api.add_middleware(Timed, requests)


class Timed:
    def __init__(self, app: ASGIApp, requests: Histogram) -> None:
        self._app = app
        self._labelled = cache(requests.labels)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status = perf_counter(), 500  # What an exception is answered with, further out.

        def note_status(message: Message) -> Awaitable[None]:
            nonlocal status
            status = message.get("status", status)
            return send(message)

        try:
            await self._app(scope, receive, note_status)
        finally:
            # Never the caller's own words, of which there could be any number.
            method = scope["method"] if scope["method"] in _METHODS else "other"
            route = scope["route"].path if "route" in scope else "other"
            self._labelled(method, route, status).observe(perf_counter() - began)
