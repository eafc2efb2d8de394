"""A home that is wired to the sandbox: its settings, secrets, database and Stellar accounts."""

import json
import math
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from bridge.restores import vouch_for_restart
from corridor import settings as settings_file
from corridor.app import Corridor
from corridor.errors import CorridorError
from corridor.home_files import add_shards, replace_file, write_secrets
from corridor.sandbox.anchor_host import AnchorHost
from corridor.sandbox.anchors_only import AnchorsOnly
from corridor.sandbox.server import Sandbox
from corridor.settings import LONGEST_ENVELOPE_SECONDS, PUBLIC_NETWORK
from corridor.setup import network_served_by, open_new_or_old, set_up_shards

_SETUP_LEDGER_SECONDS = 0.02

_SETTINGS = """\
# Written by `corridor sandbox`, and yours to edit. docs/settings.md lists every setting.
horizon_url = {horizon_url}
network_passphrase = {network}
far_side_url = "{sandbox.far_side_url}"
{timings}
[assets]
USDC = "{sandbox.issuer.public_key}"
"""
_OWN_NETWORK = """\
horizon_poll_seconds = 0.05
deposit_poll_seconds = 0.5
envelope_seconds = {envelope_seconds}
"""
_ANCHOR = """
[anchors.sandbox-{name}]
home_domain = "{anchor.domain}"
protocol = "{anchor.protocol}"
signing_key = "{anchor.signing_key}"
max_outstanding = "900000000000"
"""
_ROUTE = """
[routes.{name}]
asset = "USDC"
currency = "{anchor.currency}"
anchor = "sandbox-{name}"
fee = "0.25"
min_amount = "1"
leaves_hub = {leaves_hub}
deadline_seconds = 60
return_seconds = 1000
"""
_ROUTES = ("mxn", "ngn", "eur", "ngn-direct")  # The anchor mxn-backup is there to be added to the first.


@asynccontextmanager
async def sandbox_home(
    home: Path,
    *,
    ledger_seconds: float,
    channels: int,
    shards: int = 1,
    dialect: str = "plain",
    environment: bool = True,
) -> AsyncIterator[tuple[Sandbox, Corridor]]:
    """Serve the sandbox for `home`, first setting up whatever is not there yet."""
    _claim(home, Sandbox.network_passphrase, environment)
    async with Sandbox(home / "sandbox", dialect=dialect) as sandbox:
        # Short, so that the wait after a restore is; but an envelope needs a few ledgers to get in.
        envelope_seconds = min(max(15, math.ceil(6 * ledger_seconds)), LONGEST_ENVELOPE_SECONDS)
        _write_settings(home, sandbox, _OWN_NETWORK.format(envelope_seconds=envelope_seconds))
        _lengthen_envelopes(home / "corridor.toml", envelope_seconds)
        async with _opened(home, sandbox, shards, environment) as app:
            for shard in app.shards.all:
                await vouch_for_restart(shard.database)  # The sandbox's queue has just begun empty.
            sandbox.ledger_seconds = _SETUP_LEDGER_SECONDS
            await set_up_shards(app, channels=channels)
            sandbox.ledger_seconds = ledger_seconds
            yield sandbox, app


@asynccontextmanager
async def anchors_home(
    home: Path,
    horizon_url: str,
    *,
    channels: int,
    shards: int = 1,
    dialect: str = "plain",
    environment: bool = True,
) -> AsyncIterator[tuple[AnchorsOnly, Corridor]]:
    """The same, with only the anchors served here, on the test network behind `horizon_url`."""
    network = await network_served_by(horizon_url)
    if network == PUBLIC_NETWORK:
        raise CorridorError("that Horizon serves the public network, where the sandbox's anchors never go")
    _claim(home, network, environment)
    async with AnchorsOnly(home / "sandbox", horizon_url, network, dialect=dialect) as anchors:
        _write_settings(home, anchors, "")
        async with _opened(home, anchors, shards, environment) as app:
            await set_up_shards(app, channels=channels)
            yield anchors, app


def _claim(home: Path, network: str, environment: bool) -> None:
    if (home / "corridor.toml").exists():
        _require(settings_file.load(home, environment=environment), network)
        if not (home / "sandbox").exists():
            raise CorridorError(f"{home} was not set up by the sandbox: give the sandbox a home of its own")
    home.mkdir(mode=0o700, parents=True, exist_ok=True)


def _require(settings: settings_file.Settings, network: str) -> None:
    if settings.network_passphrase != network:
        raise CorridorError(
            f"{settings.home} is set up for another network: give the sandbox a home of its own"
        )


@asynccontextmanager
async def _opened(home: Path, served: AnchorHost, shards: int, environment: bool) -> AsyncIterator[Corridor]:
    served.anchors["mxn"].offers_quotes = True
    add_shards(home, settings_file.load(home, environment=environment), shards)
    settings = settings_file.load(home, environment=environment)
    _require(settings, served.network_passphrase)
    # Whatever Horizon the other commands are pointed at, setup talks to this one.
    settings = settings.model_copy(update={"horizon_url": served.horizon_url})
    async with open_new_or_old(settings) as app:
        yield app


def _write_settings(home: Path, sandbox: AnchorHost, timings: str) -> None:
    file, last_served = home / "corridor.toml", home / "sandbox" / "addresses.json"
    serving = [sandbox.horizon_url, sandbox.far_side_url, *(each.domain for each in sandbox.anchors.values())]
    if not file.exists():
        blocks = [_ANCHOR.format(name=name, anchor=anchor) for name, anchor in sandbox.anchors.items()]
        blocks += [
            _ROUTE.format(name=name, anchor=sandbox.anchors[name], leaves_hub=json.dumps(name == "ngn"))
            for name in _ROUTES
        ]
        horizon_url = json.dumps(sandbox.horizon_url, ensure_ascii=False)
        network = json.dumps(sandbox.network_passphrase, ensure_ascii=False)
        head = _SETTINGS.format(sandbox=sandbox, horizon_url=horizon_url, network=network, timings=timings)
        replace_file(file, head + "".join(blocks))
    elif last_served.exists() and (before := json.loads(last_served.read_text())) != serving:
        # A port was taken meanwhile. Only the addresses change: the rest may have been edited.
        moved = dict(zip(before, serving, strict=True))
        pattern = f"({'|'.join(map(re.escape, moved))})(?![0-9])"
        replace_file(
            file, re.sub(pattern, lambda found: moved[found[0]], file.read_text(encoding="utf-8-sig"))
        )
    replace_file(last_served, json.dumps(serving))
    if not (home / "secrets.toml").exists():
        write_secrets(
            home, settings_file.load(home, environment=False), test_issuer_secret=sandbox.issuer.secret
        )


def _lengthen_envelopes(file: Path, seconds: int) -> None:
    """The ledgers may be slower than when the home was set up."""
    before = file.read_text(encoding="utf-8-sig")
    after = re.sub(
        r"(?m)^(envelope_seconds *= *)([0-9]+)", lambda at: f"{at[1]}{max(int(at[2]), seconds)}", before
    )
    if after != before:
        replace_file(file, after)
