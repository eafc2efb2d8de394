"""JSON over HTTP, for the servers that the operator has named: Horizon and the far side."""

import time
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import aiohttp
import orjson
from yarl import URL

from bridge.errors import Missing, RateLimited, Unavailable
from ledger import InvalidAmount

Read = TypeVar("Read")

_TIMEOUT = aiohttp.ClientTimeout(total=60, sock_connect=10, sock_read=20)
_LONGEST_PAUSE_SECONDS = 60


class JsonServer:
    def __init__(self, session: aiohttp.ClientSession, name: str, url: str) -> None:
        self._session = session
        self._url = url.rstrip("/")
        # Only the origin: providers put API keys in the rest.
        self.name = f"{name} at {URL(url).origin()}"
        self._stay_away_until = 0.0
        self._next_pause = 1

    async def ask(
        self,
        method: str,
        path: str,
        read: Callable[[Any], Read],
        *,
        answers: Collection[int] = (200,),
        **request: Any,
    ) -> Read:
        """Send the request once. Any status outside `answers`, like any failure, raises `Unavailable`."""
        if (left := self._stay_away_until - time.monotonic()) > 0:
            raise self._rate_limited(left)
        try:
            async with self._session.request(method, self._url + path, timeout=_TIMEOUT, **request) as reply:
                body = await reply.read()
        except aiohttp.ClientConnectorError as error:
            raise Unavailable(
                f"{self.name} cannot be reached: {error.strerror or 'no connection'}"
            ) from error
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(f"{self.name} gave no answer ({type(error).__name__})") from error
        if reply.status == 429:
            raise self._back_off(reply.headers.get("Retry-After", reply.headers.get("X-RateLimit-Reset", "")))
        self._next_pause = 1
        if reply.status in (404, 410) and reply.status not in answers:
            raise Missing(f"{self.name} does not have {path}")
        if reply.status not in answers:
            raise Unavailable(f"{self.name} answered {path} with status {reply.status}")
        try:
            document = orjson.loads(body)
            if "Latest-Ledger" in reply.headers:  # Horizon's word on how recent this very reply is.
                document["_latest_ledger"] = int(reply.headers["Latest-Ledger"])
            return read(document)
        except (ValueError, LookupError, TypeError, AttributeError, EOFError, InvalidAmount) as error:
            raise Unavailable(f"{self.name} answered {path} with something that cannot be read") from error

    def _back_off(self, asked: str) -> RateLimited:
        """The whole process stays away: for as long as it is asked to, or else twice as long each time."""
        now = time.monotonic()
        seconds = min(
            max(int(asked[:9]), 1) if asked.isdecimal() else self._next_pause, _LONGEST_PAUSE_SECONDS
        )
        if now >= self._stay_away_until:  # Requests that were refused together count once.
            self._next_pause = 2 * seconds
            self._stay_away_until = now + seconds
        return self._rate_limited(seconds)

    def _rate_limited(self, seconds: float) -> RateLimited:
        return RateLimited(f"{self.name} is limiting our rate of requests", retry_seconds=seconds)
