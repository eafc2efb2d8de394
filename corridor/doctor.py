"""Checks everything that a payout needs. Each check says what it found, or raises with what is wrong."""

import hashlib
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy import text

import ledger
from bridge.provisioning import existing
from corridor import roles
from corridor.app import Corridor, open_corridor
from corridor.errors import CorridorError
from corridor.explaining import explain
from corridor.metrics.heartbeats import workers_seen
from corridor.operators.decisions import second_person_rule
from corridor.operators.pausing import list_pauses
from corridor.operators.people import list_users
from corridor.payouts.funding import far_side_of
from corridor.settings import Settings
from corridor.treasury.views import list_channels, unbooked_payments
from ledger import UNIT, XLM, format_amount

_MOST_LAG_SECONDS = 30
_CHANNELS_SAMPLED = 20
_OVERDUE = "select count(*) from sagas where wake_at < now() - interval '1 min'"


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str


async def examine(settings: Settings) -> list[Check]:
    """What depends on a check that has failed is left out."""
    checks: list[Check] = []

    async def check(name: str, look: Callable[[], Awaitable[str]]) -> bool:
        try:
            checks.append(Check(name, True, await look()))
        except Exception as error:
            if (cause := explain(error)) is None:
                raise
            checks.append(Check(name, False, cause))
        return checks[-1].ok

    async def check_shard(app: Corridor) -> None:
        async def passes(name: str, look: Callable[[Corridor], Awaitable[str]]) -> bool:
            return await check(f"shard {app.shard}: {name}" if settings.shards else name, partial(look, app))

        if not await passes("database", _database):
            return
        for name, look in _IN_THE_DATABASE.items():
            await passes(name, look)
        if await passes("signer", _signer):
            if await passes("horizon", _horizon):
                for name, look in _ON_THE_NETWORK.items():
                    await passes(name, look)
            for route in settings.routes:  # Each shard logs in with its own treasury.
                await passes(f"route {route}", partial(_route, name=route))

    async with AsyncExitStack() as cleanup:
        shards: list[Corridor] = []

        async def open_shards() -> str:
            shards.extend((await cleanup.enter_async_context(open_corridor(settings))).shards.all)
            return "open"

        await check("secrets", partial(_secrets, settings))
        if await check("database", open_shards):
            checks.pop()  # Each shard's own check says more.
        for shard in shards:
            await check_shard(shard)
        if not settings.routes:
            checks.append(Check("routes", False, "corridor.toml has none"))
    return checks


async def _secrets(settings: Settings) -> str:
    file = settings.home / "secrets.toml"
    if file.exists() and file.stat().st_mode & 0o077:
        raise CorridorError(f"others may read {file}: give it mode 600")
    return "secrets.toml is for its owner only" if file.exists() else "none are in the home"


async def _database(app: Corridor) -> str:
    await app.shards.ask(app, Corridor.check_database)
    if await _scalar(app, "show fsync") != "on":
        raise CorridorError("PostgreSQL runs with fsync off, so a crash could lose a payment's record")
    return "reachable, at this version's schema, with fsync on"


async def _role(app: Corridor) -> str:
    role = await _scalar(app, "select current_user")
    async with app.database.connect() as connection:
        missing, more = await roles.lack(connection, role), await roles.excess(connection, role)
    if missing:
        raise CorridorError(f"{role} {missing}: run `corridor grant` as the owner")
    if more and app.settings.is_public:
        raise CorridorError(
            f"{role} {more}, so it could get round the database's guards: run as a role from `corridor grant`"
        )
    return (
        f"{role} {more}, which will do off the public network" if more else f"{role} has only what it needs"
    )


async def _cover(app: Corridor) -> str:
    async with app.database.connect() as connection:
        if short := await ledger.verify(connection, only="not_covered"):
            raise CorridorError(f"{short[0].detail}: top the treasury up")
    return "by the books, what customers are owed is covered"


async def _people(app: Corridor) -> str:
    active = sum(each["disabled_at"] is None for each in await list_users(app.database))
    if not await second_person_rule(app):
        return f"{active} can sign in; no second person is needed"
    if active < 2:
        raise CorridorError(
            f"decisions about money take two people, and {active} can sign in: run `corridor user add`"
        )
    return f"{active} can sign in; decisions about money take two, so keep a third in reserve"


async def _pauses(app: Corridor) -> str:
    if paused := await list_pauses(app):
        raise CorridorError("; ".join(f"{each['route']} is paused: {each['reason']}" for each in paused))
    return "nothing is paused"


async def _workers(app: Corridor) -> str:
    if overdue := await _scalar(app, _OVERDUE):
        raise CorridorError(
            f"{overdue} sagas have been due for over a minute: run `corridor worker`, or more of them"
        )
    alive = sum(app.shard in each["shards"] for each in await workers_seen(app))
    return f"{alive} running, and no saga is overdue"


async def _signer(app: Corridor) -> str:
    digest = hashlib.sha256(b"corridor doctor").digest()  # No transaction has this hash.
    for account in app.rails.bridge.accounts:
        await app.rails.signer.sign(account, digest)
    return "signs for the treasury and the escrow"


async def _horizon(app: Corridor) -> str:
    horizon = app.rails.horizon
    await horizon.check_network()
    latest = await horizon.latest_ledger()
    if (lag := (await app.engine.now() - latest.closed_at).total_seconds()) > _MOST_LAG_SECONDS:
        raise CorridorError(
            f"the latest ledger of {horizon.name} is {lag:.0f} s old: it lags, or our clock is wrong"
        )
    return f"{horizon.name} is at ledger {latest.sequence} of the right network"


async def _history(app: Corridor) -> str:
    await app.rails.bridge.follower.catch_up()
    async with app.database.connect() as connection:
        if unbooked := await unbooked_payments(connection, limit=1):
            raise CorridorError(
                f"payment {unbooked[0].id} has left our accounts unbooked: see `corridor treasury show`"
            )
    return "read to Horizon's head, with every payment booked"


async def _accounts(app: Corridor) -> str:
    held = []
    for address, kind in app.rails.bridge.accounts.items():
        record = await existing(app.rails.horizon, address)
        if not record.master_key_suffices:
            raise CorridorError(f"the {kind} needs more signatures than its own key's")
        for asset in app.settings.all_assets:
            if asset not in record.balances:
                raise CorridorError(f"the {kind} has no trustline for {asset.code}: run `corridor init`")
            if record.room[asset] == 0:
                raise CorridorError(f"the {kind}'s {asset.code} trustline is full or not authorised")
            held.append(f"{kind} {format_amount(record.balances[asset])} {asset.code}")
        if address == app.rails.bridge.treasury and record.spendable_xlm < 5 * UNIT:
            raise CorridorError(
                f"the treasury has {format_amount(record.spendable_xlm)} XLM to top channels up with"
            )
    return ", ".join(held) or "they exist"


async def _channels(app: Corridor) -> str:
    channels = [each for each in await list_channels(app) if each["status"] == "active"]
    if not channels:
        raise CorridorError("there are none: run `corridor channel set`")
    for each in channels[:_CHANNELS_SAMPLED]:  # The lowest numbers are used first.
        if each["account"] != app.rails.keys.channel(each["number"]):
            raise CorridorError("channel_seed is not the one that the channels were made from")
        record = await existing(app.rails.horizon, each["account"])
        if record.spendable_xlm < app.settings.max_fee_stroops:
            xlm = format_amount(record.balances[XLM])
            raise CorridorError(
                f"channel {each['number']} is down to {xlm} XLM: run `corridor channel top-up`"
            )
    return f"{len(channels)} are active"


async def _fees(app: Corridor) -> str:
    going, cap = await app.rails.horizon.going_fee(), app.settings.max_fee_stroops
    if going > cap:
        raise CorridorError(f"the network charges {going} stroops, above max_fee_stroops of {cap}")
    return f"the network charges {going} stroops, and we bid {cap}"


async def _route(app: Corridor, name: str) -> str:
    route = app.settings.routes[name]
    for anchor in route.anchors:
        await app.rails.gate(anchor).insist(lambda each: each.check(app.settings.asset(route.asset)))
    if route.leaves_hub:
        await far_side_of(app).look_up("0" * 64)
    return f"we can log in to {', '.join(route.anchors)}, and pay in {route.asset}"


async def _scalar(app: Corridor, sql: str) -> Any:
    async with app.database.connect() as connection:
        return await connection.scalar(text(sql))


_IN_THE_DATABASE = {"role": _role, "cover": _cover, "people": _people, "pauses": _pauses, "workers": _workers}
_ON_THE_NETWORK = {"history": _history, "accounts": _accounts, "channels": _channels, "fees": _fees}
