"""What a person can ask for the channels, and for a history that has broken off."""

from dataclasses import dataclass, field, replace
from typing import Self

from yarl import URL

from bridge import repairs
from bridge.errors import HistoryGap, NetworkReset
from bridge.follower import Follower
from bridge.horizon import Horizon
from bridge.provisioning import is_following
from corridor.app import Corridor
from corridor.errors import CorridorError
from corridor.operators.audit import Decision
from corridor.operators.decisions import Action, Json, commit
from corridor.settings import http_url
from corridor.setup import MOST_ACTIVE_CHANNELS, open_accounts
from corridor.treasury.views import list_channels
from ledger.batching import write_all


@dataclass(frozen=True, kw_only=True)
class SetChannels(Action):
    action = "channels.set"
    count: int

    async def prepare(self, app: Corridor) -> Self:
        if not 1 <= self.count <= MOST_ACTIVE_CHANNELS:
            raise CorridorError(f"there must be from 1 to {MOST_ACTIVE_CHANNELS} channels")
        return self

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        await commit(app, decision.line("channels", count=self.count))
        await app.rails.bridge.channels.grow_to(self.count, app.rails.keys.channel)
        await app.rails.bridge.channels.shrink_to(self.count)
        return {"channels": await list_channels(app)}


@dataclass(frozen=True, kw_only=True)
class TopUpChannels(Action):
    action = "channels.top_up"

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        await commit(app, decision.line("channels"))
        filled = await app.rails.bridge.channels.top_up(everyone=True)
        return {"topped_up": filled, "channels": await list_channels(app)}


@dataclass(frozen=True, kw_only=True)
class RepairNetwork(Action):
    action = "network.repair"
    archive: str | None = field(
        default=None, repr=False
    )  # A Horizon with more history. It may hold an API key.

    async def prepare(self, app: Corridor) -> Self:
        try:
            return replace(self, archive=self.archive and http_url(self.archive))
        except ValueError as error:
            raise CorridorError(f"the archive cannot be used: {error}") from None

    def shown(self) -> Json:
        return {"archive": self.archive and str(URL(self.archive).origin())}

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        await (
            app.rails.horizon.check_network()
        )  # The wrong network looks like a reset, and must not pass for one.
        if not await is_following(app.database):
            raise CorridorError("the accounts are not set up: run `corridor init`")
        try:
            await app.rails.bridge.follower.catch_up()
        except HistoryGap:
            await commit(app, decision.line("network", repairs="gap", **self.shown()))
            await self._close_gap(app)
            return {"repaired": "gap"}
        except NetworkReset:
            await self._start_anew(app, decision)
            return {"repaired": "reset"}
        return {"repaired": "nothing"}

    async def _close_gap(self, app: Corridor) -> None:
        rails, settings = app.rails, app.settings
        if self.archive is None:
            await repairs.skip_gap(
                app.database, rails.horizon, rails.bridge.follower, rails.bridge.bookkeeper
            )
            return
        archive = Horizon(rails.session, self.archive, rails.horizon.network_passphrase)
        await archive.check_network()
        follower = Follower(
            app.database,
            archive,
            rails.bridge.bookkeeper,
            poll_seconds=settings.horizon_poll_seconds,
            envelope_seconds=settings.envelope_seconds,
        )
        await repairs.fill_gap(app.database, follower)

    async def _start_anew(self, app: Corridor, decision: Decision) -> None:
        if app.settings.is_public:
            raise CorridorError("the public network is never reset: this Horizon is not to be trusted")
        channels = len(await list_channels(app))
        async with app.database.begin() as connection:
            await repairs.forget_network(connection)
            await write_all(connection, [decision.line("network", repairs="reset")])
        await open_accounts(app, channels=channels)
