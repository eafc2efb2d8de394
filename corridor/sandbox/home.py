"""A home that is wired to the sandbox: its settings, secrets, database and Stellar accounts."""

import json
import os
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from stellar_sdk import Keypair

from corridor import settings as settings_file
from corridor.app import Corridor, open_corridor, open_database
from corridor.database import schema
from corridor.errors import CorridorError
from corridor.sandbox.server import Sandbox
from corridor.testnet import open_accounts

_SETUP_LEDGER_SECONDS = 0.02

_SETTINGS = """\
# Written by `corridor sandbox`, and yours to edit. docs/settings.md lists every setting.
horizon_url = "{sandbox.horizon_url}"
network_passphrase = "{sandbox.network_passphrase}"
far_side_url = "{sandbox.far_side_url}"
horizon_poll_seconds = 0.05
deposit_poll_seconds = 0.5

[assets]
USDC = "{sandbox.issuer.public_key}"
"""
_ROUTE = """
[anchors.sandbox-{name}]
home_domain = "{anchor.domain}"
signing_key = "{anchor.signing_key}"

[routes.{name}]
asset = "USDC"
currency = "{currency}"
anchor = "sandbox-{name}"
fee = "0.25"
min_amount = "1"
leaves_hub = {leaves_hub}
deadline_seconds = 60
"""


@asynccontextmanager
async def sandbox_home(
    home: Path, *, ledger_seconds: float, channels: int, environment: bool = True
) -> AsyncIterator[tuple[Sandbox, Corridor]]:
    """Serve the sandbox for `home`, first setting up whatever is not there yet."""
    if (home / "corridor.toml").exists():
        _require_sandbox(settings_file.load(home, environment=environment))
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    async with Sandbox(home / "sandbox") as sandbox:
        _write_settings(home, sandbox)
        settings = settings_file.load(home, environment=environment)
        _require_sandbox(settings)
        # Whatever Horizon the other commands are pointed at, setup talks to this one.
        settings = settings.model_copy(update={"horizon_url": sandbox.horizon_url})
        async with open_database(settings) as database:
            await schema.create_if_empty(database)
            async with open_corridor(settings) as app:
                sandbox.ledger_seconds = _SETUP_LEDGER_SECONDS
                await open_accounts(app, channels=channels)
                sandbox.ledger_seconds = ledger_seconds
                yield sandbox, app


def _require_sandbox(settings: settings_file.Settings) -> None:
    if settings.network_passphrase != Sandbox.network_passphrase:
        raise CorridorError(
            f"{settings.home} is set up for another network: give the sandbox a home of its own"
        )


def _write_settings(home: Path, sandbox: Sandbox) -> None:
    if not (home / "secrets.toml").exists():
        keys = {
            "hash_key": secrets.token_hex(32),
            "treasury_secret": Keypair.random().secret,
            "escrow_secret": Keypair.random().secret,
            "channel_seed": secrets.token_hex(32),
            "test_issuer_secret": sandbox.issuer.secret,
        }
        _replace(home / "secrets.toml", "".join(f'{name} = "{value}"\n' for name, value in keys.items()))

    file, last_served = home / "corridor.toml", home / "sandbox" / "addresses.json"
    serving = [sandbox.horizon_url, sandbox.far_side_url, *(each.domain for each in sandbox.anchors.values())]
    if not file.exists():
        routes = (
            _ROUTE.format(
                name=name, anchor=anchor, currency=name.upper(), leaves_hub=json.dumps(name == "ngn")
            )
            for name, anchor in sandbox.anchors.items()
        )
        _replace(file, _SETTINGS.format(sandbox=sandbox) + "".join(routes))
    elif last_served.exists() and (before := json.loads(last_served.read_text())) != serving:
        # A port was taken meanwhile. Only the addresses change: the rest may have been edited.
        moved = dict(zip(before, serving, strict=True))
        pattern = f"({'|'.join(map(re.escape, moved))})(?![0-9])"
        _replace(file, re.sub(pattern, lambda found: moved[found[0]], file.read_text(encoding="utf-8-sig")))
    _replace(last_served, json.dumps(serving))


def _replace(file: Path, content: str) -> None:
    """Whole or not at all, and for the owner's eyes only."""
    draft = file.with_suffix(".new")
    with open(draft, "w", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)) as out:
        out.write(content)
        out.flush()
        os.fsync(out.fileno())
    draft.replace(file)
