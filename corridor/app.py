"""An open Corridor: what the CLI, and any Python program, works through."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from corridor.database import schema
from corridor.database.connection import connect
from corridor.database.private import private_server
from corridor.errors import CorridorError
from corridor.identities import Identities
from corridor.pauses import Pauses
from corridor.payouts.details import DetailsStore
from corridor.payouts.returns import RETURN
from corridor.payouts.saga import PAYOUT
from corridor.payouts.sealing import Seal
from corridor.saga import Engine, Retries
from corridor.settings import Settings, required
from corridor.treasury.saga import TREASURY_MOVE

if TYPE_CHECKING:
    from corridor.rails import Rails


class Corridor:
    def __init__(self, settings: Settings, database: AsyncEngine, cleanup: AsyncExitStack) -> None:
        self.settings = settings
        self.database = database
        self.identities = Identities(required(settings.hash_key, "hash_key").get_secret_value())
        self.details = DetailsStore(database, Seal(settings))
        self.pauses = Pauses(database)
        self.engine = Engine(
            database,
            [PAYOUT, RETURN, TREASURY_MOVE],
            self,
            lease_seconds=settings.lease_seconds,
            retries=Retries(undo_attempts=settings.saga_undo_retries),
        )
        self._cleanup = cleanup
        cleanup.push_async_exit(self.engine)
        cleanup.push_async_callback(self.details.close)
        cleanup.push_async_callback(self.pauses.close)

    @cached_property
    def rails(self) -> "Rails":
        """Made on first use: a command that stays off the network needs no keys and no slow imports."""
        from corridor.rails import Rails

        return Rails(self.settings, self.database, self.identities.company_id, self._cleanup)


@asynccontextmanager
async def open_database(settings: Settings) -> AsyncIterator[AsyncEngine]:
    """The configured database, or else the home's private one. Its schema is not checked."""
    async with AsyncExitStack() as cleanup:
        if settings.database_url is None:
            url = cleanup.enter_context(private_server(settings.home / "postgres"))
        else:
            url = settings.database_url.get_secret_value()
        database = connect(url)
        cleanup.push_async_callback(database.dispose)
        yield database


@asynccontextmanager
async def open_corridor(settings: Settings) -> AsyncIterator[Corridor]:
    async with open_database(settings) as database, AsyncExitStack() as cleanup:
        async with database.begin() as connection:
            await schema.require_current(connection)
            app = Corridor(settings, database, cleanup)
            await _require_own(connection, app)
        yield app


async def _require_own(connection: AsyncConnection, app: Corridor) -> None:
    """Under another hash key a repeated request would look new, and be paid again."""
    ours = {
        "key": app.identities.fingerprint,
        "network": required(app.settings.network_passphrase, "network_passphrase"),
    }
    read = text("select hash_key_fingerprint, network_passphrase, second_person from installation")
    while (found := (await connection.execute(read)).one_or_none()) is None:
        await connection.execute(
            text("insert into installation values (true, :key, :network) on conflict do nothing"), ours
        )
    if found.hash_key_fingerprint != ours["key"]:
        raise CorridorError(
            "this database was set up with another hash_key: use the home or the key that it belongs to"
        )
    if found.network_passphrase != ours["network"]:
        raise CorridorError(f"this database belongs to the network {found.network_passphrase!r}")
    if (app.settings.second_person or app.settings.is_public) and not found.second_person:
        # Kept in the database, or whoever acts alone could switch it off with a variable.
        await connection.execute(text("update installation set second_person = true"))
