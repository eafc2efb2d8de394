"""HTTP to an anchor, which is a stranger: bounded in size and time, and never redirected."""

import asyncio
import contextlib
import ipaddress
from dataclasses import dataclass
from typing import Any, TypeVar

import aiohttp
import orjson
from pydantic import BaseModel, ValidationError
from yarl import URL

from anchors.interface import Refused, Unavailable

Model = TypeVar("Model", bound=BaseModel)

MOST_BYTES = 1_000_000
_TIMEOUT = aiohttp.ClientTimeout(total=30, sock_connect=10)
_MOST_AT_ONCE = 32


def is_loopback(url: URL) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(url.host or "").is_loopback
    return url.host == "localhost"


@dataclass(frozen=True)
class Reply:
    what: str  # Who was asked for what, for messages.
    status: int
    body: bytes

    def content(self) -> bytes:
        """The body of a success. Only the statuses that the SEPs give to refusals count as one."""
        if self.status in (400, 401, 403):
            raise Refused(f"{self.what} was refused: {self._cause()}")
        if not 200 <= self.status < 300:
            raise Unavailable(f"{self.what} was answered with status {self.status}")
        return self.body

    def read(self, model: type[Model]) -> Model:
        try:
            return model.model_validate_json(self.content())
        except ValidationError as error:
            place = ".".join(map(str, error.errors()[0]["loc"])) or "the reply"
            raise Unavailable(f"{self.what} was answered, but {place} cannot be read") from None

    def _cause(self) -> str:
        with contextlib.suppress(ValueError, LookupError, TypeError):
            problem = orjson.loads(self.body)
            return " ".join(str(each) for each in (problem["error"], problem.get("type")) if each)[:300]
        return f"status {self.status}"


class Transport:
    def __init__(self, session: aiohttp.ClientSession, anchor_name: str) -> None:
        self._session = session
        self.name = anchor_name
        self._turns = asyncio.Semaphore(_MOST_AT_ONCE)

    async def send(self, purpose: str, method: str, url: URL, **request: Any) -> Reply:
        what = f"{purpose} at {self.name}"
        body = bytearray()
        try:
            async with (
                self._turns,
                self._session.request(
                    method, url, timeout=_TIMEOUT, allow_redirects=False, **request
                ) as reply,
            ):
                async for chunk in reply.content.iter_any():
                    body += chunk
                    if len(body) > MOST_BYTES:
                        raise Unavailable(f"{what} was answered with more than {MOST_BYTES} bytes")
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(f"{what} got no answer ({type(error).__name__})") from error
        return Reply(what, reply.status, bytes(body))
