"""The `[metrics]` table of corridor.toml: where a worker serves its metrics. The API has its own port."""

from pydantic import Field

from corridor.setting_types import Section


class MetricsSettings(Section):
    port: int | None = Field(default=None, ge=1, le=65535)
    host: str = Field(default="127.0.0.1", min_length=1)  # It asks for no key.
