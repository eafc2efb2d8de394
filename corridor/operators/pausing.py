"""Pausing and resuming a route, or all sending. Neither moves money, so one person is enough."""

from dataclasses import dataclass

from sqlalchemy import text

from corridor.app import Corridor
from corridor.errors import CorridorError
from corridor.operators.audit import Decision
from corridor.operators.decisions import Action, Json, commit
from corridor.pauses import EVERYTHING, WAITING_FOR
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
        await commit(app, Write(_PAUSE, {"route": route, "reason": decision.reason}), decision.line(route))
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
        await commit(app, Write(_RESUME, {"route": route}), decision.line(route))
        await app.engine.signal_all(waiting_for=WAITING_FOR)
        return {"paused": await list_pauses(app)}


async def list_pauses(app: Corridor) -> list[Json]:
    async with app.database.connect() as connection:
        rows = await connection.execute(text("select route, paused_at, reason from pauses order by route"))
        return [dict(each) for each in rows.mappings()]
