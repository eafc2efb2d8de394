"""What every request passes before its body is parsed: its key, its scope, and the limits.

A route needs `<resource>:read` to GET and `<resource>:write` for all else, so none is open by mistake.
"""

import json
import re
import time
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.routing import APIRoute

from corridor.api.keys import SCOPES, ApiKey
from corridor.api.problems import Refusal, documented
from corridor.app import Corridor
from corridor.errors import CorridorError, TooLarge

MOST_BYTES = 1_000_000
DEEPEST = 16
_BURST_SECONDS = 2
_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)
_BRACKET = re.compile(rb"[][{}]")


class Rates:
    """Each key may run ahead of its rate by a short burst."""

    def __init__(self, per_second: int) -> None:
        self._per_second = per_second
        self._paid_until: dict[str, float] = {}

    def admit(self, key: str) -> None:
        now = time.monotonic()
        until = max(self._paid_until.get(key, now), now) + 1 / self._per_second
        if until > now + _BURST_SECONDS:
            raise Refusal(
                429, "rate_limited", f"at most {self._per_second} requests a second are taken from one sender"
            )
        self._paid_until[key] = until


class Guarded(APIRoute):
    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        access = "read" if set(options["methods"]) == {"GET"} else "write"
        self.scope = f"{options['tags'][0]}:{access}"
        if self.scope not in SCOPES:
            raise ValueError(f"no key could have the scope {self.scope}")
        extra = {"security": [{"key": [self.scope]}], **(options.get("openapi_extra") or {})}
        self.most_bytes = extra.get("x-most-bytes", MOST_BYTES)
        options["openapi_extra"] = extra
        super().__init__(path, endpoint, **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            request.state.key = await _admit(request, self.scope)
            if request.method != "GET":
                body = await read_body(request, self.most_bytes)
                if body and self.body_field:
                    request._json = _read_json(request, body)
            return await handler(request)

        return guarded


def resource(name: str, prefix: str = "/v1") -> APIRouter:
    """A route that takes more than `MOST_BYTES` says so with `openapi_extra={"x-most-bytes": …}`."""
    problems = documented(400, 401, 403, 404, 409, 413, 415, 422, 429, 503)
    return APIRouter(prefix=prefix, tags=[name], route_class=Guarded, responses=problems)


async def read_body(request: Request, most: int) -> bytes:
    """Afterwards `request.body()` gives it too. Starlette's own limit would answer in plain text."""
    too_large = TooLarge(f"the body may have at most {most} bytes")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > most:
            raise too_large
    request._body = bytes(body)
    return request._body


async def _admit(request: Request, scope: str) -> ApiKey:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    key: ApiKey | None = (
        await request.app.state.keys.find(secret.strip()) if scheme.lower() == "bearer" else None
    )
    if key is None:
        cause = (
            "the API key is unknown or revoked" if secret else "give an API key as `Authorization: Bearer …`"
        )
        raise Refusal(401, "unauthorized", cause, {"www-authenticate": "Bearer"})
    request.app.state.rates.admit(key.name)
    if scope not in key.scopes:
        raise Refusal(403, "missing_scope", f"the key {key.name!r} lacks the scope {scope}")
    return key


def _read_json(request: Request, body: bytes) -> Any:
    if not request.headers.get("content-type", "").lower().startswith("application/json"):
        raise Refusal(415, "unsupported_media_type", "send JSON, with `Content-Type: application/json`")
    if body.count(b"{") + body.count(b"[") > DEEPEST:
        depth = 0
        for bracket in _BRACKET.finditer(_STRING.sub(b"", body)):
            depth += 1 if bracket[0] in b"[{" else -1
            if depth > DEEPEST:
                raise CorridorError(f"the body may be nested at most {DEEPEST} deep", code="too_deep")
    try:
        orjson.loads(text := body.decode("utf-8-sig"))  # The stricter of the two: no half characters, no NaN.
        return _JSON.decode(text)
    except ValueError as error:
        cause = "it is not UTF-8" if isinstance(error, UnicodeError) else error
        raise Refusal(400, "invalid_json", f"the body is not JSON that can be read: {cause}") from None


def _each_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Of two amounts, a proxy that checks requests might have read the other."""
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same field twice")
    return fields


_JSON = json.JSONDecoder(object_pairs_hook=_each_once)


def first_answer(created: dict[str, Any], *, is_new: bool) -> Response:
    """For a request under an idempotency key, and for each of its repeats."""
    headers = None if is_new else {"idempotent-replayed": "true"}
    return Response(orjson.dumps(created, option=orjson.OPT_UTC_Z), 201, headers, "application/json")


def corridor_of(request: Request) -> Corridor:
    app: Corridor = request.app.state.corridor
    return app


def key_of(request: Request) -> ApiKey:
    key: ApiKey = request.state.key
    return key


async def _corridor(request: Request) -> Corridor:  # FastAPI would call a plain function in a thread.
    return corridor_of(request)


async def _key(request: Request) -> ApiKey:
    return key_of(request)


App = Annotated[Corridor, Depends(_corridor)]
Key = Annotated[ApiKey, Depends(_key)]
Limit = Annotated[int, Query(ge=1, le=1000)]
Cursor = Annotated[str | None, Query(max_length=1000, description="The `next_cursor` of the page before.")]
IdempotencyKey = Annotated[
    str,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        pattern="^[ -~]+$",
        examples=["invoice-1"],
        description="The same key and content give the first answer again, for ever. Other content is a 409.",
    ),
]
