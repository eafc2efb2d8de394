"""One attempt at an endpoint, which is a stranger: bounded in size and time, and never redirected."""

import asyncio
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import aiohttp
import orjson

from corridor.plain import Json
from corridor.signatures import signed_headers
from corridor.webhooks.targets import TargetRefused, Targets

_MOST_BYTES = 64_000
_BODY_SECONDS = 1
_LONGEST_RETRY_AFTER_SECONDS = 3600
# Our words only. An endpoint's own could be anything, from wherever its URL leads.
_CAUSES: dict[type[Exception], str] = {
    TargetRefused: "the target is not allowed",
    aiohttp.ClientConnectorDNSError: "the name cannot be resolved",
    aiohttp.ClientConnectorCertificateError: "the certificate is not trusted",
    aiohttp.ClientSSLError: "TLS failed",
    aiohttp.ClientConnectorError: "could not connect",
    TimeoutError: "no answer in time",
    aiohttp.ClientConnectionError: "the connection was lost",
    aiohttp.ClientResponseError: "the answer is not HTTP",
}


class Attempt(NamedTuple):
    status: int | None
    cause: str | None  # None if it succeeded.
    milliseconds: int
    retry_after: int = 0


class Poster:
    def __init__(self, targets: Targets, *, timeout_seconds: float) -> None:
        self._targets = targets
        self._timeout_seconds = timeout_seconds
        self._session = aiohttp.ClientSession(
            # No limit that endpoints share, or a slow one could use it up.
            connector=aiohttp.TCPConnector(resolver=targets, limit=0, keepalive_timeout=4),
            cookie_jar=aiohttp.DummyCookieJar(),
            trust_env=False,
            auto_decompress=False,
            headers={"user-agent": "Corridor", "accept-encoding": "identity"},
        )
        self.close = self._session.close

    async def post(self, url: str, event: Json, secrets: Sequence[str], now: datetime) -> Attempt:
        began, body = time.monotonic(), orjson.dumps(event)
        headers = signed_headers(event["id"], now.timestamp(), body, *secrets)
        status, retry_after = None, 0
        try:
            async with asyncio.timeout(self._timeout_seconds):
                target = self._targets.check(url)
                reply = await self._session.post(target, data=body, headers=headers, allow_redirects=False)
        except Exception as error:  # Nothing that an endpoint does may stop a worker.
            known = (words for kind, words in _CAUSES.items() if isinstance(error, kind))
            cause: str | None = next(known, type(error).__name__)
        else:
            async with reply:
                await _skip_body(reply)
            status, cause = reply.status, _cause(reply.status)
            if re.fullmatch("[0-9]{1,9}", asked := reply.headers.get("retry-after", "")):
                retry_after = min(int(asked), _LONGEST_RETRY_AFTER_SECONDS)
        return Attempt(status, cause, round((time.monotonic() - began) * 1000), retry_after)


def _cause(status: int) -> str | None:
    if status // 100 == 2:
        return None
    return "a redirect, which is not followed" if status // 100 == 3 else f"status {status}"


async def _skip_body(reply: aiohttp.ClientResponse) -> None:
    """Only the status counts, but a connection can be used again only once its answer has ended."""
    with suppress(Exception):
        async with asyncio.timeout(_BODY_SECONDS):
            while reply.content.total_bytes <= _MOST_BYTES and await reply.content.readany():
                pass
