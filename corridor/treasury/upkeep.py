"""What a person can ask for the channels, and for a history that has broken off."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Self

from bridge import repairs
from bridge.errors import HistoryGap, NetworkReset
from bridge.horizon import Horizon
from bridge.provisioning import is_following
from corridor.app import Corridor
from corridor.errors import CorridorError
from corridor.operators.audit import Decision
from corridor.operators.decisions import commit
from corridor.plain import Json
from corridor.setting_types import http_url
from corridor.setup import MOST_ACTIVE_CHANNELS, open_accounts
from corridor.treasury.placed import OnShard
from corridor.treasury.views import list_channels
from ledger.batching import write_all


@dataclass(frozen=True, kw_only=True)
class SetChannels(OnShard):
    action = "channels.set"
    count: int

    async def prepare(self, app: Corridor) -> Self:
        if not 1 <= self.count <= MOST_ACTIVE_CHANNELS:
            raise CorridorError(f"there must be from 1 to {MOST_ACTIVE_CHANNELS} channels")
        return self

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        async with _on_record(app, decision, "channels", count=self.count):
            await app.rails.bridge.channels.grow_to(self.count, app.rails.keys.channel)
            await app.rails.bridge.channels.shrink_to(self.count)
        return {"channels": await list_channels(app)}


@dataclass(frozen=True, kw_only=True)
class TopUpChannels(OnShard):
    action = "channels.top_up"

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        async with _on_record(app, decision, "channels"):
            filled = await app.rails.bridge.channels.top_up(everyone=True)
        return {"topped_up": filled, "channels": await list_channels(app)}


@dataclass(frozen=True, kw_only=True)
class RepairNetwork(OnShard):
    action = "network.repair"
    archive: str | None = None  # A Horizon with more history.

    async def prepare(self, app: Corridor) -> Self:
        if self.archive is None:
            return self
        try:
            # Sealed, since a proposal stores it, and providers put API keys in their URLs.
            return replace(self, archive=app.seal.close(self.action, http_url(self.archive).encode()))
        except ValueError as error:
            raise CorridorError(f"the archive cannot be used: {error}") from None

    async def summary(self, app: Corridor) -> Json:
        archive = self._archive(app)
        return {"archive": archive and archive.name}

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        rails, archive = app.rails, self._archive(app)
        # The wrong network looks like a reset, and must not pass for one.
        await rails.horizon.check_network()
        if not await is_following(app.database):
            raise CorridorError("the accounts are not set up: run `corridor init`")
        gap = {"repairs": "gap"} | await self.summary(app)
        if archive:
            await archive.check_network()
            async with _on_record(app, decision, "network", **gap):
                await repairs.fill_gap(app.database, rails.bridge.follower.through(archive))
            return {"repaired": "gap"}
        try:
            await rails.bridge.follower.catch_up()
        except HistoryGap:
            async with _on_record(app, decision, "network", **gap):
                await repairs.skip_gap(
                    app.database, rails.horizon, rails.bridge.follower, rails.bridge.bookkeeper
                )
            return {"repaired": "gap"}
        except NetworkReset:
            await self._start_anew(app, decision)
            return {"repaired": "reset"}
        return {"repaired": "nothing"}

    def _archive(self, app: Corridor) -> Horizon | None:
        if self.archive is None:
            return None
        url = app.seal.open(self.action, self.archive).decode()
        return Horizon(app.rails.session, url, app.rails.horizon.network_passphrase)

    async def _start_anew(self, app: Corridor, decision: Decision) -> None:
        if app.settings.is_public:
            raise CorridorError("the public network is never reset: this Horizon is not to be trusted")
        channels = len(await list_channels(app))
        async with app.database.begin() as connection:
            await repairs.forget_network(connection)
            await write_all(connection, [decision.line("network", repairs="reset")])
        await open_accounts(app, channels=channels)


@asynccontextmanager
async def _on_record(
    app: Corridor, decision: Decision, subject: str, **details: object
) -> AsyncIterator[None]:
    """No transaction covers this work, so one line says that it has begun, and another that it is done."""
    await commit(app, decision.line(subject, stage="begun", **details))
    yield
    await commit(app, decision.line(subject, stage="done", **details))
