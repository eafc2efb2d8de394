"""The `[webhooks]` table of corridor.toml."""

from typing import Annotated

from pydantic import Field, IPvAnyNetwork, StringConstraints

from corridor.setting_types import Seconds, Section

_HOUR = 3600
_RETRY_SECONDS = (5, 60, 300, 1800, 2 * _HOUR, 5 * _HOUR, 10 * _HOUR, 14 * _HOUR, 20 * _HOUR, 24 * _HOUR)

HostName = Annotated[str, StringConstraints(pattern=r"^[\w-]+(\.[\w-]+)*$", to_lower=True)]


class WebhookSettings(Section):
    allowed_hosts: tuple[HostName, ...] = ()  # These two may be private, and may go without TLS.
    allowed_networks: tuple[IPvAnyNetwork, ...] = ()
    timeout_seconds: float = Field(default=15, gt=0, le=120)
    retry_seconds: tuple[Seconds, ...] = Field(default=_RETRY_SECONDS, min_length=1)
    at_once: int = Field(default=32, ge=1, le=500)  # To each endpoint, from each worker, for each shard.
    keep_days: int = Field(default=30, ge=1, le=36_500)
