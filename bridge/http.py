"""JSON over HTTP, for the servers that the operator has named: Horizon and the far side."""

from collections.abc import Callable, Collection
from typing import Any, TypeVar

import aiohttp
import orjson
from yarl import URL

from bridge.errors import Missing, RateLimited, Unavailable
from ledger import InvalidAmount

Read = TypeVar("Read")

_TIMEOUT = aiohttp.ClientTimeout(total=60, sock_connect=10, sock_read=20)


class JsonServer:
    def __init__(self, session: aiohttp.ClientSession, name: str, url: str) -> None:
        self._session = session
        self._url = url.rstrip("/")
        # Only the origin: providers put API keys in the rest.
        self.name = f"{name} at {URL(url).origin()}"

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
            pause = reply.headers.get("Retry-After", reply.headers.get("X-RateLimit-Reset", ""))
            seconds = min(max(int(pause), 1), 60) if pause.isdecimal() else 10
            raise RateLimited(f"{self.name} is limiting our rate of requests", retry_seconds=seconds)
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
