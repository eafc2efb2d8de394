"""Settings: `CORRIDOR_*` variables, over `corridor.toml` and `secrets.toml` in the home folder."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    Field,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

from corridor.api.settings import ApiSettings
from corridor.console.settings import ConsoleSettings
from corridor.errors import CorridorError
from corridor.metrics.settings import MetricsSettings
from corridor.routes import AnchorSettings, Route
from corridor.screening.settings import HookSettings, Limits
from corridor.setting_types import Address, Amount, ImportName, Name, Seconds, Section, Url
from corridor.temporal.settings import TemporalSettings
from corridor.webhooks.settings import WebhookSettings
from ledger import UNIT, Asset

Value = TypeVar("Value")

PUBLIC_NETWORK = "Public Global Stellar Network ; September 2015"
TESTNET = "Test SDF Network ; September 2015"
TESTNET_HORIZON = "https://horizon-testnet.stellar.org"
MOST_FILE_BYTES = 1_000_000
LONGEST_ENVELOPE_SECONDS = 60


class ShardSettings(Section):
    """What a further shard has of its own. It shares all else with the first."""

    database_url: SecretStr | None = None
    treasury: Address | None = None
    escrow: Address | None = None
    treasury_secret: SecretStr | None = None
    escrow_secret: SecretStr | None = None
    channel_seed: SecretStr | None = Field(default=None, min_length=32)


class Settings(Section):
    home: Path
    database_url: SecretStr | None = None
    horizon_url: Url | None = None
    network_passphrase: str | None = None
    far_side_url: Url | None = None
    callback_url: Url | None = None
    assets: dict[Annotated[str, Field(pattern="^[A-Za-z0-9]{1,12}$")], Address] = Field(
        default={}
    )  # Code to issuer.
    anchors: dict[Name, AnchorSettings] = Field(default={})
    routes: dict[Name, Route] = Field(default={})
    shards: dict[int, ShardSettings] = Field(default={})
    limits: dict[str, Limits] = Field(default={})  # By asset code.
    screening: HookSettings = HookSettings()
    api: ApiSettings = ApiSettings()
    webhooks: WebhookSettings = WebhookSettings()
    console: ConsoleSettings = ConsoleSettings()
    metrics: MetricsSettings = MetricsSettings()
    temporal: TemporalSettings = TemporalSettings()

    signer: ImportName | None = None
    treasury: Address | None = None  # These three are for accounts whose keys the signer holds.
    escrow: Address | None = None
    top_up_account: Address | None = None
    second_person: bool = False

    envelope_seconds: int = Field(default=LONGEST_ENVELOPE_SECONDS, ge=2, le=LONGEST_ENVELOPE_SECONDS)
    lease_seconds: Seconds = 30
    transfer_seconds: Seconds = 15 * 60
    saga_undo_retries: int = Field(default=5, ge=1)
    max_fee_stroops: int = Field(default=10_000, ge=100, le=10_000_000)
    horizon_poll_seconds: Seconds = 1
    deposit_poll_seconds: Seconds = 15
    reconcile_in_flight_seconds: Seconds = 15 * 60
    reconcile_hold_seconds: Seconds = 48 * 3600
    reconcile_review_seconds: Seconds = 24 * 3600
    reconcile_dust: Amount = UNIT // 100
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    hash_key: SecretStr | None = Field(default=None, min_length=32)
    recipient_key: SecretStr | None = Field(default=None, min_length=32)
    other_recipient_key: SecretStr | None = Field(default=None, min_length=32)
    treasury_secret: SecretStr | None = None
    escrow_secret: SecretStr | None = None
    top_up_secret: SecretStr | None = None
    channel_seed: SecretStr | None = Field(default=None, min_length=32)
    test_issuer_secret: SecretStr | None = None

    @model_validator(mode="after")
    def _check_envelopes(self) -> Self:
        if self.is_public and self.envelope_seconds != LONGEST_ENVELOPE_SECONDS:
            # Shortened across a restore, it would end the quiet while older envelopes can still land.
            raise ValueError("envelope_seconds cannot be changed on the public network")
        return self

    @model_validator(mode="after")
    def _check_routes(self) -> Self:
        for code in self.limits.keys() - self.assets.keys():
            raise ValueError(f"[limits] names the asset {code!r}, which is not under [assets]")
        for name, route in self.routes.items():
            if route.asset not in self.assets:
                raise ValueError(f"route {name} names the asset {route.asset!r}, which is not under [assets]")
            for anchor in route.anchors:
                if anchor not in self.anchors:
                    raise ValueError(
                        f"route {name} names the anchor {anchor!r}, which is not under [anchors]"
                    )
            if not 0 < route.min_amount <= route.max_amount:
                raise ValueError(f"route {name} needs a min_amount above zero and not above its max_amount")
            if route.leaves_hub and self.is_public:
                raise ValueError(f"route {name} has a simulated leg, which is refused on the public network")
            if route.leaves_hub and self.far_side_url is None:
                raise ValueError(f"route {name} leaves the hub, so far_side_url must be set")
        return self

    @model_validator(mode="after")
    def _check_shards(self) -> Self:
        if sorted(self.shards) != list(range(1, self.shard_count)):
            raise ValueError("the tables under [shards] must be numbered 1, 2, 3 and so on, without a gap")
        for name in ShardSettings.model_fields:
            given = [each for shard in (self, *self.shards.values()) if (each := getattr(shard, name))]
            if len(set(given)) < len(given):
                raise ValueError(f"two shards have the same {name}, and each needs its own")
        for number, shard in self.shards.items():
            if self.database_url and not shard.database_url:
                raise ValueError(f"shard {number} needs a database_url of its own, as the first has one")
        return self

    @property
    def shard_count(self) -> int:
        return 1 + len(self.shards)

    def of_shard(self, number: int) -> Self:
        return self.model_copy(update=dict(self.shards[number])) if number else self

    @property
    def is_public(self) -> bool:
        return self.network_passphrase == PUBLIC_NETWORK

    @property
    def all_assets(self) -> list[Asset]:
        return [self.asset(code) for code in self.assets]

    def route(self, name: str) -> Route:
        if name not in self.routes:
            raise CorridorError(
                f"there is no route {name[:70]!r}; the routes are: {', '.join(self.routes)}",
                code="unknown_route",
            )
        return self.routes[name]

    def asset(self, code: str | None) -> Asset:
        """The asset with this code; without one, the only asset."""
        if code is None and len(self.assets) == 1:
            code = next(iter(self.assets))
        if code not in self.assets:
            raise CorridorError(f"the asset must be one of those in corridor.toml: {', '.join(self.assets)}")
        return Asset(f"{code}:{self.assets[code]}")


class _Variables(BaseSettings, Settings):  # type: ignore[misc]  # Each has a kind of model_config.
    """Tells pydantic-settings which variables there are."""


def required(value: Value | None, name: str) -> Value:
    if value is None:
        raise CorridorError(
            f"{name} is not set: give it in the home folder's settings or as CORRIDOR_{name.upper()}"
        )
    return value


def home_folder() -> Path:
    return Path(os.environ.get("CORRIDOR_HOME") or ".corridor").absolute()


def trial_horizon(home: Path) -> str:
    """The one that the variable or the home names, or else testnet's."""
    named = (
        load(home).horizon_url
        if (home / "corridor.toml").exists()
        else os.environ.get("CORRIDOR_HORIZON_URL")
    )
    return named or TESTNET_HORIZON


def load(home: Path | None = None, *, environment: bool = True) -> Settings:
    home = home or home_folder()
    file = home / "corridor.toml"
    try:
        variables = (
            EnvSettingsSource(
                _Variables, env_prefix="CORRIDOR_", env_ignore_empty=True, env_nested_delimiter="__"
            )()
            if environment
            else {}
        )
    except SettingsError as error:
        raise CorridorError(f"a CORRIDOR_ variable cannot be read: {error}") from None
    if not file.exists() and "database_url" not in variables:
        raise CorridorError(
            f"there is no {file}: run `corridor sandbox` or `corridor init`, or set CORRIDOR_HOME"
        )
    secrets = _read(home / "secrets.toml")
    try:
        return Settings.model_validate(_merged(_merged(secrets, _read(file)), variables) | {"home": home})
    except ValidationError as error:
        place, cause = _problem(error)
        if place and place[0] in variables:
            raise CorridorError(f"CORRIDOR_{'.'.join(place).upper()}: {cause}") from None
        source = home / "secrets.toml" if place and place[0] in secrets else file
        raise CorridorError(": ".join(filter(None, [str(source), ".".join(place), cause]))) from None


def _merged(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Table by table, so that an adapter's secret options can stand in secrets.toml."""
    both = [name for name in over if isinstance(over[name], dict) and isinstance(under.get(name), dict)]
    return under | over | {name: _merged(under[name], over[name]) for name in both}


def check(values: dict[str, Any]) -> None:
    """Settings that are about to be written."""
    try:
        Settings.model_validate(values)
    except ValidationError as error:
        place, cause = _problem(error)
        raise CorridorError(f"{'.'.join(place)}: {cause}") from None


def _problem(error: ValidationError) -> tuple[list[str], str]:
    # Never the value itself, which may be a secret.
    problem = error.errors()[0]
    cause = "there is no such setting" if problem["type"] == "extra_forbidden" else problem["msg"]
    return [str(each) for each in problem["loc"]], cause.removeprefix("Value error, ")


def _read(file: Path) -> dict[str, Any]:
    try:
        if file.stat().st_size > MOST_FILE_BYTES:
            raise CorridorError(f"{file} is larger than {MOST_FILE_BYTES} bytes")
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except UnicodeDecodeError:
        raise CorridorError(f"{file} is not UTF-8 text: save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise CorridorError(f"{file} is not valid TOML: {error}") from None
