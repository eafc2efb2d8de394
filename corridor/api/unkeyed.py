"""The few routes that take no API key: the health checks, and the callbacks that anchors sign."""

from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from anchors import Refused
from anchors.callbacks import MOST_BYTES
from corridor.api.guard import App, read_body
from corridor.api.problems import Refusal, documented
from corridor.api.shapes import only_if_any
from corridor.app import Corridor
from corridor.errors import NotFound
from corridor.payouts.watching import receive_callback
from corridor.shards import QUICK_SECONDS

routes = APIRouter()


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    unreachable_shards: list[int] | None = only_if_any("The others' customers are served.")


@routes.get("/health/live", tags=["health"], response_model=Health)
async def liveness() -> Any:
    """The process answers."""
    return {}


@routes.get("/health/ready", tags=["health"], response_model=Health, responses=documented(503))
async def readiness(app: App) -> Any:
    """Its database answers. It takes payouts even while Horizon or an anchor is down."""

    async def ping(shard: Corridor) -> None:
        await shard.lookups.ask("select shard from installation", None)

    return {"unreachable_shards": (await app.shards.ask_all(ping, seconds=QUICK_SECONDS)).unreachable}


@routes.post(
    "/v1/callbacks/{anchor}",
    tags=["callbacks"],
    status_code=204,
    responses=documented(403, 404, 413, 422, 429, 503),
)
async def anchor_callback(app: App, request: Request, anchor: str) -> Response:
    """For anchors, which sign it. It only prompts a look at the order: what it says is never believed."""
    if app.settings.callback_url is None or anchor not in app.settings.anchors:
        raise NotFound("no callback is expected here")
    request.app.state.callback_rates.admit(anchor)
    try:
        await receive_callback(app, anchor, request.headers, await read_body(request, MOST_BYTES))
    except Refused as error:
        raise Refusal(403, "bad_signature", str(error)) from None
    return Response(status_code=204)
