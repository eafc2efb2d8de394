"""HTTP to an anchor, which is a stranger: bounded in size and time, and never redirected."""

import asyncio
import contextlib
import ipaddress
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import MAXYEAR, UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import aiohttp
from pydantic import BaseModel, ValidationError
from yarl import URL

from anchors.interface import Refused, Unavailable, UnknownOrder
from anchors.values import Model, Prose, printable

Read = TypeVar("Read", bound=BaseModel)

MOST_BYTES = 1_000_000
_TIMEOUT = aiohttp.ClientTimeout(total=30, sock_connect=10)
_MOST_AT_ONCE = 32
_DATE_ERROR = timedelta(seconds=3)
_REFUSALS = (400, 401, 403)


def is_loopback(url: URL) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(url.host or "").is_loopback
    return url.host == "localhost"


class Problem(Model):
    """The body of a refusal."""

    error: Prose = ""
    type: Prose = ""
    status: Prose = ""
    fields: Any = None


@dataclass(frozen=True)
class Reply:
    what: str  # Who was asked for what, for messages.
    status: int
    body: bytes = field(repr=False)

    @property
    def unsupported(self) -> bool:
        """Whether this is how a server answers for an endpoint that it does not have."""
        return self.status in (404, 405, 501)

    @cached_property
    def problem(self) -> Problem:
        if self.status in _REFUSALS:
            with contextlib.suppress(ValidationError):
                return Problem.model_validate_json(self.body)
        return Problem()

    def content(self) -> bytes:
        """The body of a success. Only the statuses that the SEPs give to refusals count as one."""
        if self.status in _REFUSALS:
            raise Refused(self.refusal())
        if not 200 <= self.status < 300:
            raise Unavailable(f"{self.what} was answered with status {self.status}")
        return self.body

    def read(self, model: type[Read]) -> Read:
        try:
            return model.model_validate_json(self.content())
        except ValidationError as error:
            place = printable(".".join(map(str, error.errors()[0]["loc"]))) or "the reply"
            raise Unavailable(f"{self.what} was answered, but {place} cannot be read") from None

    def of_known_order(self) -> "Reply":
        if self.status in (404, 410):
            raise UnknownOrder(f"{self.what} was answered with status {self.status}")
        return self

    def refusal(self) -> str:
        cause = f"{self.problem.error} {self.problem.type}".strip() or f"status {self.status}"
        return f"{self.what} was refused: {cause}"


class Transport:
    def __init__(self, session: aiohttp.ClientSession, anchor_name: str) -> None:
        self._session = session
        self.name = anchor_name
        self._turns = asyncio.Semaphore(_MOST_AT_ONCE)
        self._told = datetime.now(UTC), time.monotonic()

    def now(self) -> datetime:
        """By the anchor's own clock, which is the one that its challenges, quotes and callbacks go by."""
        told, when = self._told
        return told + timedelta(seconds=time.monotonic() - when)

    async def send(self, purpose: str, method: str, url: URL, *, once: bool = False, **request: Any) -> Reply:
        """`once` is for a GET or PUT that creates something: aiohttp would repeat it on a lost connection."""
        what = f"{purpose} at {self.name}"
        body = bytearray()
        if once:
            request["middlewares"] = (_never_again,)
        try:
            async with (
                self._turns,
                self._session.request(
                    method, url, timeout=_TIMEOUT, allow_redirects=False, **request
                ) as reply,
            ):
                self._note_the_time(reply.headers)
                async for chunk in reply.content.iter_any():
                    body += chunk
                    if len(body) > MOST_BYTES:
                        raise Unavailable(f"{what} was answered with more than {MOST_BYTES} bytes")
        except (aiohttp.ClientError, TimeoutError) as error:
            # Not chained: aiohttp's errors can hold the token, and an account number in the URL.
            raise Unavailable(f"{what} got no answer ({type(error).__name__})") from None
        return Reply(what, reply.status, bytes(body))

    def _note_the_time(self, headers: Mapping[str, str]) -> None:
        if "Age" not in headers:  # A cache's copy has the date of its original.
            with contextlib.suppress(ValueError, OverflowError):
                told = _read_date(headers.get("Date", ""))
                # The header is in whole seconds, so a clock that agrees with it is the better of the two.
                if abs(told - self.now()) > _DATE_ERROR and told.year < MAXYEAR:
                    self._told = told, time.monotonic()


@lru_cache(maxsize=16)  # All the replies of one second have the same.
def _read_date(header: str) -> datetime:
    return parsedate_to_datetime(header).replace(tzinfo=UTC)


async def _never_again(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError):  # The two that aiohttp retries.
        raise aiohttp.ClientConnectionError from None
