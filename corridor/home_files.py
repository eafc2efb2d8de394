"""Writing a home's corridor.toml and secrets.toml. What a person has put there is never changed."""

import json
import os
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path

import stellar_sdk as sdk

from corridor import settings as settings_file
from corridor.errors import CorridorError


def write_settings(home: Path, values: Mapping[str, str], assets: Sequence[str]) -> None:
    issuers = {code: issuer for code, _, issuer in (each.strip().partition(":") for each in assets)}
    if not all(map(sdk.StrKey.is_valid_ed25519_public_key, issuers.values())) or len(issuers) != len(assets):
        raise CorridorError("give each asset once, as its code, a colon and its issuer's address")
    settings_file.check({**values, "assets": issuers, "home": home})
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    heading = "# Add your anchors and routes here. docs/settings.md lists every setting.\n"
    replace_file(home / "corridor.toml", f"{heading}{_toml(values)}\n[assets]\n{_toml(issuers)}")


def write_secrets(home: Path, settings: settings_file.Settings, **more: str) -> None:
    """Add those that are given neither in the file nor by a variable, nor left to the signer."""
    if missing := _missing_keys(settings, {"hash_key": secrets.token_hex(32)} | more):
        file = home / "secrets.toml"
        replace_file(file, _toml(missing) + (file.read_text(encoding="utf-8-sig") if file.exists() else ""))


def add_shards(home: Path, settings: settings_file.Settings, count: int) -> None:
    """Draw the keys that the first `count` shards lack, as do those that the settings name."""
    file = home / "secrets.toml"
    for number in range(1, max(count, settings.shard_count)):
        if missing := _missing_keys(settings.shards.get(number, settings_file.ShardSettings()), {}):
            lines = _toml({f"shards.{number}.{name}": value for name, value in missing.items()})
            before = file.read_text(encoding="utf-8-sig") if file.exists() else ""
            if number in settings.shards and f"shards.{number}]" in before:  # TOML defines a table only once.
                head, table, rest = before.partition(f"shards.{number}]")
                replace_file(file, f"{head}{table}\n{_toml(missing)}{rest}")
            else:
                replace_file(file, lines + before)


def replace_file(file: Path, content: str) -> None:
    """Whole or not at all, and for the owner's eyes only."""
    draft = file.with_suffix(".new")
    with open(draft, "w", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)) as out:
        out.write(content)
        out.flush()
        os.fsync(out.fileno())
    draft.replace(file)


def _missing_keys(
    given: settings_file.Settings | settings_file.ShardSettings, more: dict[str, str]
) -> dict[str, str]:
    drawn = more | {"channel_seed": secrets.token_hex(32)}
    for name in ("treasury", "escrow"):
        if getattr(given, name) is None:
            drawn[f"{name}_secret"] = sdk.Keypair.random().secret
    return {name: value for name, value in drawn.items() if getattr(given, name) is None}


def _toml(values: Mapping[str, str]) -> str:
    return "".join(f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in values.items())
