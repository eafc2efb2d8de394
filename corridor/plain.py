"""What Corridor's functions return, and what the commands, the API and the console show."""

from typing import Any

Json = dict[str, Any]
