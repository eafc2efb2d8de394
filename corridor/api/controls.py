"""/v1/pauses, and the screening rules: freezing, limits and the deny list."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from corridor.api.customers import Name
from corridor.api.guard import App, Cursor, Key, Limit, resource
from corridor.api.shapes import Amount, Body, Decided, PageOf, Reason, example
from corridor.operators import pausing
from corridor.operators.decisions import decide
from corridor.screening import actions

pauses = resource("pauses")
screening = resource("screening")


class Why(Body):
    reason: Reason


class Pausing(Why):
    route: str | None = Field(default=None, description="Without it, all sending.", examples=["mxn"])


class Pause(BaseModel):
    route: str = Field(description="Or * for all sending.")
    paused_at: datetime
    reason: str


class Paused(BaseModel):
    paused: list[Pause]


class NewLimits(Why):
    """For one that is left out, that of corridor.toml holds."""

    asset: str | None = None
    per_payout: Amount | None = None
    per_day: Amount | None = None
    approval_above: Amount | None = None


class Denying(Why):
    """Give either a name, or an account with a route that pays such accounts."""

    model_config = example(reason="ticket 4411", name="Some Name")

    name: str | None = None
    route: str | None = None
    account: str | None = None
    bank_code: str | None = None


class Denied(BaseModel):
    id: str
    kind: Literal["name", "account"]
    value: str


@pauses.get("/pauses", response_model=Paused)
async def list_pauses(app: App) -> Any:
    return {"paused": await pausing.list_pauses(app)}


@pauses.post("/pause", response_model=Paused)
async def pause(app: App, key: Key, asked: Pausing) -> Any:
    """Nothing more is sent. A paused route also refuses new payouts."""
    return await decide(app, key.vouches_for, pausing.Pause(route=asked.route), asked.reason)


@pauses.post("/resume", response_model=Paused)
async def resume(app: App, key: Key, asked: Pausing) -> Any:
    return await decide(app, key.vouches_for, pausing.Resume(route=asked.route), asked.reason)


@screening.post("/customers/{name}/freeze", response_model=Decided)
async def freeze_customer(app: App, key: Key, name: Name, why: Why) -> Any:
    return await decide(app, key.vouches_for, actions.Freeze(customer=name), why.reason)


@screening.post("/customers/{name}/unfreeze", response_model=Decided)
async def unfreeze_customer(app: App, key: Key, name: Name, why: Why) -> Any:
    return await decide(app, key.vouches_for, actions.Unfreeze(customer=name), why.reason)


@screening.put("/customers/{name}/limits", response_model=Decided)
async def set_limits(app: App, key: Key, name: Name, limits: NewLimits) -> Any:
    action = actions.SetLimits(customer=name, **limits.model_dump(exclude={"reason"}))
    return await decide(app, key.vouches_for, action, limits.reason)


@screening.get("/deny-list", response_model=PageOf[Denied])
async def list_denied(app: App, limit: Limit = 100, cursor: Cursor = None) -> Any:
    return await actions.list_denied(app, limit=limit, cursor=cursor)


@screening.post("/deny-list", status_code=201, response_model=Denied)
async def deny(app: App, key: Key, asked: Denying) -> Any:
    return await decide(
        app, key.vouches_for, actions.Deny(**asked.model_dump(exclude={"reason"})), asked.reason
    )


@screening.post("/deny-list/{id}/remove", response_model=Decided)
async def remove_denied(app: App, key: Key, id: str, why: Why) -> Any:
    return await decide(app, key.vouches_for, actions.Allow(id=id), why.reason)
