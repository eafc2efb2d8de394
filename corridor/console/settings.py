"""The `[console]` table of corridor.toml."""

from corridor.setting_types import Seconds, Section


class ConsoleSettings(Section):
    session_seconds: Seconds = 12 * 3600
    idle_seconds: Seconds = 2 * 3600
