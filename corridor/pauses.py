"""The question that every send asks first: has a person paused it?"""

from typing import TYPE_CHECKING

from corridor.saga import Wait

if TYPE_CHECKING:
    from corridor.app import Corridor

EVERYTHING = "*"
WAITING_FOR = "a person to resume"
_RECHECK_SECONDS = 60  # Resuming wakes them sooner.
_PAUSED = f"select min(route) from pauses where route in ('{EVERYTHING}', q #>> '{{}}')"


async def wait_if_paused(app: "Corridor", route: str | None = None) -> None:
    if paused := await app.lookups.ask(_PAUSED, route):
        what = "all sending" if paused == EVERYTHING else f"the route {route}"
        raise Wait(f"{WAITING_FOR} {what}", seconds=_RECHECK_SECONDS, queued=True)
