"""Cancelling a payout, and finding out whether that came in time."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from corridor.app import Corridor
from corridor.errors import Conflict, CorridorError
from corridor.payouts.terms import PARTNER
from corridor.payouts.views import get_payout
from corridor.saga import SagaView, StepStatus
from corridor.saga.states import ACTIVE, FOR_A_PERSON
from ledger.batching import Write

_POLL_SECONDS = 0.01


async def cancel_payout(
    app: Corridor,
    payout_id: str,
    *,
    wait_seconds: float = 60,
    drive: bool = True,
    writes: Sequence[Write] = (),
) -> dict[str, Any]:
    """Return the payout, with `cancellation`:

    - `cancelled`: its anchor was not funded, and never will be;
    - `too_late`: the anchor was funded, and the payout goes on;
    - `pending`: it is not known yet. The request stands, and workers see it through.

    Without `drive`, this process leaves all the work to them. `writes` commit with the request, if
    this call makes one.
    """
    payout_id = (await get_payout(app, payout_id))["id"]
    app = await app.shards.of_saga(payout_id)
    saga = await app.engine.view(payout_id)
    if _cancellation(saga) == "pending":
        if saga.status in FOR_A_PERSON:
            raise Conflict("the payout waits for a person: see `corridor review show`")
        await app.engine.cancel(payout_id, "the payout was cancelled", writes=writes)
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_seconds):
                await _see_through(app, payout_id, drive)
        saga = await app.engine.view(payout_id)
    return await get_payout(app, payout_id) | {"cancellation": _cancellation(saga)}


async def _see_through(app: Corridor, payout_id: str, drive: bool) -> None:
    try:
        has_keys = drive and bool(app.rails)
    except CorridorError:
        has_keys = False  # So it is left to the workers.
    pause = _POLL_SECONDS
    while True:
        if has_keys:
            await app.engine.run(payout_id, wait=False)
        saga = await app.engine.view(payout_id)
        if saga.status not in ACTIVE or _cancellation(saga) == "too_late":
            return
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, 1)


def _cancellation(saga: SagaView) -> str:
    if any(step.name == PARTNER and ("funded_at" in step.state or step.result) for step in saga.steps):
        return "too_late"
    return "cancelled" if any(step.status is StepStatus.FAILED for step in saga.steps) else "pending"
