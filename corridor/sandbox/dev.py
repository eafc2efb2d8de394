"""Sandbox, worker, API and console in one process, for building against Corridor."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from corridor.api.keys import CreateKey, KeyRing, RevokeKey
from corridor.api.service import make_service
from corridor.api.serving import serving
from corridor.app import Corridor
from corridor.errors import NotFound
from corridor.home_files import replace_file
from corridor.operators.audit import Decision
from corridor.sandbox.home import sandbox_home
from corridor.sandbox.samples import prepare_console
from corridor.worker import work

_KEY = "dev"


@asynccontextmanager
async def developing(
    home: Path, *, port: int, ledger_seconds: float, shards: int
) -> AsyncIterator[dict[str, str]]:
    """Gives what a developer needs to know."""
    async with (
        sandbox_home(home, ledger_seconds=ledger_seconds, channels=16, shards=shards) as (sandbox, app),
        serving(make_service(app), port=port) as url,
        asyncio.TaskGroup() as tasks,
    ):
        stop = asyncio.Event()
        tasks.create_task(work(app, stop=stop))
        try:
            yield {
                "url": url,
                "key": await _key(app),
                "sign_in": await prepare_console(app, url),
                "horizon_url": sandbox.horizon_url,
                "home": str(home),
            }
        finally:
            stop.set()


async def _key(app: Corridor) -> str:
    """The same from one start to the next, since programs are set up with it. It is kept in the home."""
    file = app.settings.home / "sandbox" / "api-key"
    if file.exists() and await KeyRing(app).find(key := file.read_text()):
        return key
    with suppress(NotFound):
        await RevokeKey(name=_KEY).carry_out(app, Decision(RevokeKey.action, "its secret is lost", None))
    made = await CreateKey(name=_KEY, scopes=["all"]).carry_out(
        app, Decision(CreateKey.action, "corridor dev", None)
    )
    replace_file(file, made["key"])
    return str(made["key"])
