"""The `[api]` table of corridor.toml."""

from pydantic import Field

from corridor.setting_types import Section


class ApiSettings(Section):
    requests_per_second: int = Field(default=10_000, ge=1)  # For each key, in each process.
