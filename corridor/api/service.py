"""The API and the console as one application."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from starlette.types import ASGIApp, Receive, Scope, Send

from corridor.api import (
    batches,
    controls,
    customers,
    events,
    payouts,
    prices,
    recipients,
    reconciliation,
    reviews,
    transfers,
    unkeyed,
    webhooks,
)
from corridor.api.guard import Rates
from corridor.api.keys import KeyRing
from corridor.api.problems import Problem, handle_problems
from corridor.app import Corridor
from corridor.console.site import console
from corridor.metrics.serving import add_metrics

_ROUTERS = (
    payouts.routes,
    customers.routes,
    recipients.routes,
    prices.routes,
    prices.quotes,
    transfers.routes,
    batches.routes,
    events.routes,
    webhooks.routes,
    reviews.routes,
    reviews.approvals,
    controls.pauses,
    controls.screening,
    reconciliation.routes,
    unkeyed.routes,
)
_CALLBACKS_PER_SECOND = 2000  # From each anchor. One that is turned away costs only a later poll.
_API_PATHS = ("/v1/", "/openapi.json", "/health/", "/metrics")


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        described = super().openapi()
        components = described.setdefault("components", {})
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        problem = Problem.model_json_schema(ref_template="#/components/schemas/{model}")
        components.setdefault("schemas", {}).update(problem.pop("$defs"), Problem=problem)
        return described


def make_api(app: Corridor) -> FastAPI:
    api = _Api(
        title="Corridor",
        summary="Cross-border payouts that settle on Stellar.",
        version=version("corridor"),
        docs_url=None,  # These two pages would load scripts from other hosts.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # Its logs would quote bodies.
    )
    api.state.corridor, api.state.keys = app, KeyRing(app)
    api.state.rates = Rates(app.settings.api.requests_per_second)
    api.state.callback_rates = Rates(_CALLBACKS_PER_SECOND)
    handle_problems(api)
    for each in _ROUTERS:
        api.include_router(each)
    add_metrics(api, app)
    return api


def make_service(app: Corridor) -> ASGIApp:
    """They share no middleware, so a console's cookie is no key, and a key is no sign-in."""
    api, pages = make_api(app), console(app)

    async def service(scope: Scope, receive: Receive, send: Send) -> None:
        await (api if scope["path"].startswith(_API_PATHS) else pages)(scope, receive, send)

    return service
