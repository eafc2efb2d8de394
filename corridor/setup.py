"""Setting up a home and its Stellar accounts. Each part looks before it acts, so it can be run again."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import permutations
from pathlib import Path
from typing import Any

import aiohttp
import stellar_sdk as sdk

from bridge.horizon import Horizon
from bridge.provisioning import begin_following, existing, is_following, transact, trust
from corridor import settings as settings_file
from corridor.app import Corridor, open_corridor, open_database
from corridor.company_rows import copy_to_new_shard, introduce, level_copies
from corridor.database import schema
from corridor.errors import CorridorError
from corridor.home_files import add_shards, write_secrets, write_settings
from corridor.setting_types import http_url
from corridor.settings import PUBLIC_NETWORK, TESTNET_HORIZON
from corridor.treasury.views import list_channels, show_treasury

MOST_ACTIVE_CHANNELS = 1500
_FIRST_CHANNELS = 16
_ESCROW_XLM = 2  # Its reserve and some fees. Each trustline takes one more.


async def init_home(
    home: Path,
    *,
    public: bool,
    horizon_url: str | None,
    assets: Sequence[str],
    accounts: Mapping[str, str | None],
    channels: int | None,
    shards: int = 1,
) -> dict[str, Any]:
    """`accounts` may give `signer`, `treasury` and `escrow`. Returns the last shard's treasury."""
    file, chosen = home / "corridor.toml", {name: value for name, value in accounts.items() if value}
    if not file.exists():
        horizon_url = (
            horizon_url or os.environ.get("CORRIDOR_HORIZON_URL") or (None if public else TESTNET_HORIZON)
        )
        if horizon_url is None:
            raise CorridorError("the public network needs a Horizon of your choice: give --horizon-url")
        network = await network_served_by(horizon_url)
        if (network == PUBLIC_NETWORK) != public:
            raise CorridorError(
                f"that Horizon serves {network!r}: give --network {'testnet' if public else 'public'}"
            )
        write_settings(home, {"horizon_url": horizon_url, "network_passphrase": network} | chosen, assets)
    elif horizon_url or assets or chosen:
        raise CorridorError(f"{file} exists: make changes there, and run `corridor init` without them")
    write_secrets(home, settings_file.load(home))
    add_shards(home, settings_file.load(home), shards)
    settings = settings_file.load(home)
    if public and not settings.is_public:
        raise CorridorError(f"{home} is set up for another network: give the public one a home of its own")
    async with open_new_or_old(settings) as app:
        have = [len(await list_channels(each)) for each in app.shards.all]
        if all(have) and (channels or 0) > min(have):
            raise CorridorError("the channels are set up: add more with `corridor channel set`")
        await set_up_shards(app, channels=channels or _FIRST_CHANNELS, only_if_none=True)
        return await show_treasury(app.shards.all[-1])


@asynccontextmanager
async def open_new_or_old(settings: settings_file.Settings) -> AsyncIterator[Corridor]:
    """Gives each empty database its schema. Every shard must be up."""
    async with AsyncExitStack() as databases:
        for number in range(settings.shard_count):
            await schema.create_if_empty(await databases.enter_async_context(open_database(settings, number)))
        async with open_corridor(settings) as app:
            for shard in app.shards.all[1:]:
                await copy_to_new_shard(app, shard)
            await level_copies(app)
            yield app


async def set_up_shards(app: Corridor, *, channels: int, only_if_none: bool = False) -> None:
    for shard in app.shards.all:
        await open_accounts(shard, channels=0 if only_if_none and await list_channels(shard) else channels)
    for payer, payee in permutations(app.shards.all, 2):
        await introduce(payer, payee)


async def network_served_by(horizon_url: str) -> str:
    try:
        url = http_url(horizon_url)
    except ValueError as error:
        raise CorridorError(f"Horizon's URL cannot be used: {error}") from None
    async with aiohttp.ClientSession() as session:
        return (await Horizon(session, url, "").root()).network_passphrase


async def open_accounts(app: Corridor, *, channels: int) -> None:
    """Create what is missing of the treasury, the escrow, their trustlines and this many channels."""
    horizon, bridge = app.rails.horizon, app.rails.bridge
    await horizon.check_network()
    following = await is_following(app.database)
    if following:
        await bridge.follower.catch_up()
    elif await horizon.account(app.rails.keys.channel(0)):
        # This database would not know what those keys have paid, and would pay it again.
        raise CorridorError(
            "this home's keys have been used with another database: restore any backup of that one, "
            "or set up a new home"
        )
    await _create(app)
    await asyncio.gather(
        *(
            trust(app.database, horizon, bridge.builder, account, kind, app.settings.all_assets)
            for account, kind in bridge.accounts.items()
        )
    )
    if not following:
        await begin_following(app.database, horizon, bridge.accounts)
    await bridge.channels.grow_to(channels, app.rails.keys.channel)


async def _create(app: Corridor) -> None:
    horizon, bridge = app.rails.horizon, app.rails.bridge
    missing = [each for each in bridge.accounts if await horizon.account(each) is None]
    if not app.settings.is_public:
        await asyncio.gather(*map(horizon.friendbot, missing))
    elif bridge.treasury in missing:
        raise CorridorError(
            f"the treasury {bridge.treasury} does not exist yet: send it XLM (10, and 5 for each channel), "
            "then run `corridor init` again"
        )
    elif missing:
        create = sdk.CreateAccount(bridge.escrow, str(_ESCROW_XLM + len(app.settings.assets)))
        await transact(horizon, bridge.builder, bridge.treasury, [create])
    for account, kind in bridge.accounts.items():
        if not (await existing(horizon, account)).master_key_suffices:
            raise CorridorError(
                f"the {kind} needs more signatures than its own key's, and Corridor gives one"
            )
