"""What the sandbox's HTTP services share: a loopback port, bounded input and JSON replies."""

import socket
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import Any

import orjson
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from corridor.sandbox.formats import parse_time

Json = dict[str, Any]

_HOST = "127.0.0.1"
_MAX_BODY_BYTES = 128 * 1024
_MAX_TEXT_LENGTH = 256
# A full ledger's worth of clients may connect at once.
_BACKLOG = 2048


class Refusal(Exception):
    """A request that is answered with an error status."""

    def __init__(self, message: str, status: int = 400, /, **extras: Any) -> None:
        super().__init__(message)
        self.status = status
        self.extras = extras


def reply(body: Json, status: int = 200, content_type: str = "application/json") -> web.Response:
    return web.Response(body=orjson.dumps(body), status=status, content_type=content_type, charset="utf-8")


def error_reply(refusal: Refusal) -> web.Response:
    # SEP-6 has refusals that carry only a `type`.
    error = {"error": str(refusal)} if str(refusal) else {}
    return reply(error | refusal.extras, refusal.status)


def application(
    routes: Iterable[web.RouteDef], refuse: Callable[[Refusal], web.Response] = error_reply
) -> web.Application:
    @web.middleware
    async def answer_refusals(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if not (request.raw_path + request.host).isascii():
                raise Refusal("the address must be ASCII")
            return await handler(request)
        except Refusal as refusal:
            return refuse(refusal)
        except (web.HTTPNotFound, web.HTTPMethodNotAllowed) as error:
            return refuse(
                Refusal(f"the sandbox does not model {request.method} {request.path}", error.status)
            )
        except web.HTTPClientError as error:
            return refuse(Refusal(error.reason, error.status))

    app = web.Application(middlewares=[answer_refusals], client_max_size=_MAX_BODY_BYTES)
    app.add_routes(routes)
    return app


async def read_body(request: web.Request) -> Json:
    """Return the fields of a JSON object or of a form."""
    try:
        if request.content_type == "application/json":
            body = orjson.loads(await request.read())
        else:
            # Through JSON, so that files and text that is not Unicode are refused here.
            body = orjson.loads(orjson.dumps(dict(await request.post())))
    except (ValueError, TypeError, LookupError, RuntimeError, HttpProcessingError, web.RequestPayloadError):
        raise Refusal("the body must be a JSON object or a form of text fields") from None
    if not isinstance(body, dict):
        raise Refusal("the body must be a JSON object")
    return body


def optional_text(fields: Mapping[str, Any], name: str) -> str | None:
    value = fields.get(name)
    if value is None or value == "":
        return None
    if not isinstance(value, str) or len(value) > _MAX_TEXT_LENGTH:
        raise Refusal(f"'{name}' must be text of at most {_MAX_TEXT_LENGTH} characters")
    return value


def required_text(fields: Mapping[str, Any], name: str) -> str:
    value = optional_text(fields, name)
    if value is None:
        raise Refusal(f"'{name}' is required")
    return value


def optional_time(fields: Mapping[str, Any], name: str) -> float | None:
    text = optional_text(fields, name)
    try:
        return parse_time(text) if text else None
    except ValueError:
        raise Refusal(f"'{name}' must be an ISO 8601 time") from None


def expect(fields: Mapping[str, Any], name: str, value: str, *, optional: bool = False) -> None:
    if (optional_text if optional else required_text)(fields, name) not in (None, value):
        raise Refusal(f"'{name}' must be {value}")


def listen(database: sqlite3.Connection, service: str) -> socket.socket:
    """Take the port that this service had last time, or else a free one."""
    previous = database.execute("SELECT port FROM ports WHERE service = ?", (service,)).fetchone()
    try:
        listener = socket.create_server((_HOST, previous["port"] if previous else 0))
    except OSError:
        listener = socket.create_server((_HOST, 0))
    with database:
        database.execute("REPLACE INTO ports VALUES (?, ?)", (service, listener.getsockname()[1]))
    return listener


def domain_of(listener: socket.socket) -> str:
    return f"{_HOST}:{listener.getsockname()[1]}"


@asynccontextmanager
async def serve(app: web.Application, listener: socket.socket) -> AsyncIterator[None]:
    # Streams and submissions wait for ledgers that will not come, so shutdown does not wait for them.
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01)
    await runner.setup()
    try:
        await web.SockSite(runner, listener, backlog=_BACKLOG).start()
        yield
    finally:
        await runner.cleanup()
