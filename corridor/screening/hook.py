"""Asking the user's own fraud or sanctions service. Without a clear yes, nothing is sent."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Any, Literal

import aiohttp
import orjson
from pydantic import BaseModel, ValidationError

from corridor.errors import TryLater
from corridor.saga.failures import printable
from corridor.screening.rules import ScreenedOut
from corridor.screening.settings import HookSettings
from corridor.settings import required
from corridor.signatures import signed_headers

_MOST_BYTES = 100_000
_LONGEST_REASON = 500


class _Answer(BaseModel):
    decision: Literal["allow", "review", "deny"]
    reason: str | None = None


class Hook:
    def __init__(self, settings: HookSettings, cleanup: AsyncExitStack) -> None:
        self._url = required(settings.url, "screening.url")
        self._secret = required(settings.secret, "screening.secret").get_secret_value()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=1000),
            timeout=aiohttp.ClientTimeout(total=settings.timeout_seconds),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        cleanup.push_async_callback(self._session.close)

    async def ask(self, about: dict[str, Any], now: float, redact: Callable[[str], str] = str) -> str | None:
        """Raises `ScreenedOut` or `TryLater`. Returns why a second person is needed, if one is."""
        body = orjson.dumps(about)
        headers = signed_headers(about["id"], now, body, self._secret)
        try:
            async with self._session.post(
                self._url, data=body, headers=headers, allow_redirects=False
            ) as reply:
                if reply.status != 200:
                    raise _closed(f"it answered with status {reply.status}")
                content = b""
                while len(content) <= _MOST_BYTES and (more := await reply.content.readany()):
                    content += more
            answer = _Answer.model_validate_json(content[:_MOST_BYTES])
        except TimeoutError:
            raise _closed("it did not answer in time") from None
        except aiohttp.ClientError:
            raise _closed("it cannot be reached") from None
        except ValidationError:
            raise _closed("its answer has no `decision` of allow, review or deny") from None
        because = f": {printable(redact(answer.reason))[:_LONGEST_REASON]}" if answer.reason else ""
        if answer.decision == "deny":
            raise ScreenedOut(f"the screening service refused it{because}", code="screening_refused")
        return f"the screening service asked for a review{because}" if answer.decision == "review" else None


def _closed(cause: str) -> TryLater:
    return TryLater(f"the screening service gave no decision: {cause}", code="screening_unavailable")
