"""Pausing and resuming a route, or all sending. Neither moves money, so one person is enough."""

from dataclasses import dataclass

from sqlalchemy import text

from corridor.app import Corridor
from corridor.errors import CorridorError
from corridor.operators.audit import Decision
from corridor.operators.decisions import Action, commit_everywhere
from corridor.pauses import EVERYTHING, WAITING_FOR
from corridor.plain import Json
from corridor.shards import QUICK_SECONDS
from ledger.batching import Write

_PAUSE = """
    insert into pauses (route, reason) select route, reason from jsonb_populate_recordset(null::pauses, %s)
    on conflict do nothing
"""
_RESUME = "delete from pauses p using jsonb_to_recordset(%s) r (route text) where p.route = r.route"


@dataclass(frozen=True, kw_only=True)
class Pause(Action):
    action = "sending.pause"
    alone = True
    route: str | None = None

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        if self.route is not None:
            app.settings.route(self.route)
        route = self.route or EVERYTHING
        change = Write(_PAUSE, {"route": route, "reason": decision.reason})
        await commit_everywhere(app, change, decision.line(route))
        return {"paused": await list_pauses(app)}


@dataclass(frozen=True, kw_only=True)
class Resume(Action):
    action = "sending.resume"
    alone = True
    route: str | None = None

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        route, paused = self.route or EVERYTHING, [each["route"] for each in await list_pauses(app)]
        if route not in paused:
            what = f"the route {route[:70]!r}" if self.route else "sending as a whole"
            raise CorridorError(f"{what} is not paused; what is paused: {', '.join(paused) or 'nothing'}")
        try:
            await commit_everywhere(app, Write(_RESUME, {"route": route}), decision.line(route))
        finally:
            await app.shards.ask_all(lambda shard: shard.engine.signal_all(waiting_for=WAITING_FOR))
        return {"paused": await list_pauses(app)}


async def list_pauses(app: Corridor) -> list[Json]:
    """What is paused on any shard. One that missed a pause is among its `missing_shards`."""

    async def read(shard: Corridor) -> dict[str, Json]:
        async with shard.database.connect() as connection:
            rows = await connection.execute(text("select route, paused_at, reason from pauses"))
            return {each["route"]: dict(each) for each in rows.mappings()}

    copies = (await app.shards.ask_all(read, seconds=QUICK_SECONDS)).by_shard
    pauses = {route: pause for each in reversed(copies.values()) for route, pause in each.items()}
    for route, pause in pauses.items():
        if missing := [number for number, each in copies.items() if route not in each]:
            pause["missing_shards"] = missing
    return [pauses[route] for route in sorted(pauses)]
