"""Serving the API and the console on a port."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.types import ASGIApp
from yarl import URL

from corridor.errors import CorridorError

LOOPBACK = "127.0.0.1"
_DRAIN_SECONDS = 15


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # They are the command's, which has more than this to stop.


@asynccontextmanager
async def serving(service: ASGIApp, *, host: str = LOOPBACK, port: int = 0) -> AsyncIterator[str]:
    """Gives the URL. On the way out, requests under way are finished first."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise CorridorError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    # Connections inherit it. Without it, on asyncio's own loop, each body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Its tracebacks would quote an error's own words, which may be personal. We log the type.
    logging.getLogger("uvicorn.error").disabled = True
    server = _Server(
        uvicorn.Config(
            service,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
    )
    with listener:
        served = asyncio.create_task(server.serve([listener]))
        try:
            yield str(URL.build(scheme="http", host=host, port=listener.getsockname()[1]))
        finally:
            server.should_exit = True
            await served
