"""An open Corridor: what the CLI, the API, the console and any Python program work through."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from corridor.batches import sagas as batch_sagas
from corridor.database import schema
from corridor.database.connection import connect
from corridor.database.private import private_server
from corridor.errors import CorridorError
from corridor.identities import Identities
from corridor.lookups import Lookups
from corridor.payouts.details import DetailsStore
from corridor.payouts.returns import RETURN
from corridor.payouts.saga import PAYOUT
from corridor.payouts.sealing import Seal
from corridor.saga import Engine, Retries
from corridor.settings import Settings, required
from corridor.shards import QUICK_SECONDS, Shards
from corridor.transfers.saga import TRANSFER
from corridor.treasury.saga import TREASURY_MOVE
from ledger import Poster

if TYPE_CHECKING:
    from corridor.rails import Rails
    from corridor.screening.hook import Hook


class Corridor:
    """One shard. Functions that are given any of them find the right one through `shards`."""

    def __init__(
        self, settings: Settings, database: AsyncEngine, shards: Shards, cleanup: AsyncExitStack
    ) -> None:
        self.settings = settings
        self.database = database
        self.shards = shards
        self.shard = len(shards.all)
        shards.all.append(self)
        self.identities = Identities(required(settings.hash_key, "hash_key").get_secret_value())
        self.lookups = Lookups(database)
        self.seal = Seal(settings)
        self.details = DetailsStore(self.lookups, self.seal)
        self.poster = Poster(database)
        self.engine = Engine(
            database,
            [PAYOUT, RETURN, TREASURY_MOVE, TRANSFER, *batch_sagas.SAGAS],
            self,
            lease_seconds=settings.lease_seconds,
            retries=Retries(undo_attempts=settings.saga_undo_retries),
        )
        self.cleanup = cleanup
        cleanup.push_async_exit(self.engine)
        cleanup.push_async_callback(self.lookups.close)
        cleanup.push_async_callback(self.poster.close)

    @cached_property
    def rails(self) -> "Rails":
        """Made on first use: a command that stays off the network needs no keys and no slow imports."""
        from corridor.rails import Rails

        return Rails(self.settings, self.database, self.identities.company_id, self.cleanup)

    @cached_property
    def hook(self) -> "Hook":
        from corridor.screening.hook import Hook

        return Hook(self.settings.screening, self.cleanup)

    async def check_database(self) -> None:
        async with self.database.begin() as connection:
            await schema.require_current(connection)
            await _require_own(connection, self)


@asynccontextmanager
async def open_database(settings: Settings, shard: int = 0) -> AsyncIterator[AsyncEngine]:
    """The configured database, or else the home's private one. Its schema is not checked."""
    async with AsyncExitStack() as cleanup:
        if (configured := settings.of_shard(shard).database_url) is None:
            folder = settings.home / (f"postgres-{shard}" if shard else "postgres")
            url = cleanup.enter_context(private_server(folder))
        else:
            url = configured.get_secret_value()
        database = connect(url)
        cleanup.push_async_callback(database.dispose)
        yield database


@asynccontextmanager
async def open_corridor(settings: Settings) -> AsyncIterator[Corridor]:
    """Gives the first shard. One that is down is used as soon as it is back."""
    shards = Shards()
    async with AsyncExitStack() as cleanup:
        for number in range(settings.shard_count):
            database = await cleanup.enter_async_context(open_database(settings, number))
            Corridor(settings.of_shard(number), database, shards, cleanup)
        async with aclosing(shards):
            await shards.ask_all(Corridor.check_database, seconds=QUICK_SECONDS)
            yield shards.all[0]


async def _require_own(connection: AsyncConnection, app: Corridor) -> None:
    """Under another hash key a repeated request would look new, and be paid again."""
    ours = {
        "key": app.identities.fingerprint,
        "network": required(app.settings.network_passphrase, "network_passphrase"),
        "shard": app.shard,
    }
    read = text("select hash_key_fingerprint, network_passphrase, shard, second_person from installation")
    while (found := (await connection.execute(read)).one_or_none()) is None:
        await connection.execute(
            text("insert into installation values (true, :key, :network, :shard) on conflict do nothing"),
            ours,
        )
    if found.hash_key_fingerprint != ours["key"]:
        raise CorridorError(
            "this database was set up with another hash_key: use the home or the key that it belongs to"
        )
    if found.network_passphrase != ours["network"]:
        raise CorridorError(f"this database belongs to the network {found.network_passphrase!r}")
    if found.shard != app.shard:
        raise CorridorError(
            f"the database that is given for shard {app.shard} is that of shard {found.shard}"
        )
    if (app.settings.second_person or app.settings.is_public) and not found.second_person:
        # Kept in the database, or whoever acts alone could switch it off with a variable.
        if not await connection.scalar(text("select has_table_privilege('installation', 'update')")):
            raise CorridorError(
                "only the database's owner can turn second_person on: run `corridor grant` with it set"
            )
        await connection.execute(text("update installation set second_person = true"))
