"""Pausing and resuming a route, or all sending. Neither moves money, so one person is enough."""

from dataclasses import dataclass

from corridor.app import Corridor
from corridor.company_rows import level_copies
from corridor.errors import CorridorError
from corridor.operators.audit import Decision
from corridor.operators.decisions import Action, replace_everywhere
from corridor.pauses import EVERYTHING, wake_the_paused
from corridor.plain import Json
from ledger.batching import run_alone

_PAUSES = 'select route, paused_at, reason from pauses order by route collate "C"'


@dataclass(frozen=True, kw_only=True)
class Pause(Action):
    action = "sending.pause"
    alone = True
    route: str | None = None

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        if self.route is not None:
            app.settings.route(self.route)
        await _record(app, self.route or EVERYTHING, decision, paused=True)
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
            await _record(app, route, decision, paused=False)
        finally:
            await wake_the_paused(app)  # Each other shard's are woken as it gets its copy.
        return {"paused": await list_pauses(app)}


async def list_pauses(app: Corridor) -> list[Json]:
    await level_copies(app, "pause_decisions")
    return [each._asdict() for each in await run_alone(app.shards.any_from(app).database, _PAUSES)]


async def _record(app: Corridor, route: str, decision: Decision, *, paused: bool) -> None:
    row = {"route": route, "paused": paused, "reason": decision.reason}
    await replace_everywhere(app, "pause_decisions", row, decision.line(route))
