"""Seeing a confirmed batch through in this process, as a worker would."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from corridor.app import Corridor
from corridor.batches.service import cancel_batch
from corridor.batches.views import find_batch, get_batch
from corridor.errors import Conflict
from corridor.operators.people import Vouched
from corridor.plain import Json

_LOOK_SECONDS = 0.25
_PATIENCE_SECONDS = 60


async def see_through(
    app: Corridor, batch_id: str, requester: Vouched | None, show_progress: Callable[[Json], None]
) -> Json:
    """Returns it still `paying` only if it has been held up for a minute, and leaves it to workers then.

    Whoever interrupts this wants the paying to stop, so that cancels the batch.
    """
    home, batch = await find_batch(app, batch_id)
    now = asyncio.get_running_loop().time
    running, moved_at = asyncio.create_task(home.engine.run(batch_id)), now()
    try:
        while batch["status"] == "paying":
            show_progress(batch)
            if batch["waiting_for"] and now() > moved_at + _PATIENCE_SECONDS:
                return batch | {"errors": []}
            if running.done():  # A worker took it over, and may yet die.
                running.result()
                running = asyncio.create_task(home.engine.run(batch_id))
            await asyncio.wait([running], timeout=_LOOK_SECONDS)
            before, (_, batch) = batch, await find_batch(app, batch_id)
            moved_at = moved_at if batch["waiting"] == before["waiting"] else now()
        show_progress(batch)
    except asyncio.CancelledError:
        with suppress(Conflict):  # It has just completed.
            await cancel_batch(app, batch_id, requester)
        await asyncio.wait([running], timeout=_PATIENCE_SECONDS)
        raise
    finally:
        running.cancel()
        await asyncio.wait([running])
    return await get_batch(app, batch_id)
