"""The proxies between Corridor and the outside.

They speak just enough HTTP/1.1 for Corridor and the sandbox, which always state a body's length. Every
request of a long run passes through one, and a full client and server would cost too much.
"""

import asyncio
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import NamedTuple

import orjson
from yarl import URL

HANG_UP = object()  # In place of a reply.


class Call(NamedTuple):
    method: str
    target: str  # Path and query.
    headers: tuple = ()  # Whole lines.
    body: bytes = b""

    @property
    def path(self):
        return self.target.partition("?")[0]


class Reply(NamedTuple):
    status: int
    headers: tuple = ()
    body: bytes = b""

    @classmethod
    def of(cls, status, document, *headers):
        return cls(status, ("Content-Type: application/json", *headers), orjson.dumps(document))

    @property
    def json(self):
        return orjson.loads(self.body)


def problem(status, kind, *headers):
    return Reply.of(
        status, {"type": f"https://stellar.org/horizon-errors/{kind}", "status": status}, *headers
    )


class Wire:
    """Forwards to `upstream`, unless a rule answers first. A rule is `async (call) -> reply or None`."""

    def __init__(self, upstream):
        self._upstream = URL(upstream)
        self._idle = []  # Connections to it.
        self._serving = set()
        self.rules = []

    @asynccontextmanager
    async def running(self):
        def accept(reader, writer):
            self._serving.add(task := asyncio.create_task(self._serve(reader, writer)))
            task.add_done_callback(self._serving.discard)

        server = await asyncio.start_server(accept, "127.0.0.1", 0, backlog=1024)
        self.domain = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        self.url = f"http://{self.domain}"
        try:
            yield self
        finally:
            server.close()
            for task in self._serving:
                task.cancel()
            await asyncio.gather(*self._serving, return_exceptions=True)
            for _, writer in self._idle:
                writer.close()

    @contextmanager
    def ruled_by(self, rule):
        self.rules.append(rule)
        try:
            yield
        finally:
            self.rules.remove(rule)

    async def forward(self, call):
        host, port = self._upstream.host, self._upstream.port
        reader, writer = self._idle.pop() if self._idle else await asyncio.open_connection(host, port)
        try:
            headers = (f"Host: {self.domain}", *call.headers)
            _write(writer, f"{call.method} {call.target} HTTP/1.1", headers, call.body)
            first, headers, body = await _read(reader)
        except BaseException:
            writer.close()
            raise
        self._idle.append((reader, writer))
        return Reply(int(first[1]), headers, body)

    async def _serve(self, reader, writer):
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                while True:
                    first, headers, body = await _read(reader)
                    reply = await self._answer(Call(first[0], first[1], headers, body))
                    if reply is HANG_UP or writer.is_closing():
                        break
                    _write(writer, f"HTTP/1.1 {reply.status} -", reply.headers, reply.body)
        finally:
            writer.close()

    async def _answer(self, call):
        for rule in list(self.rules):
            if rule in self.rules and (reply := await rule(call)) is not None:
                return reply
        return await self.forward(call)


async def _read(reader):
    """The words of a message's first line, the headers to pass on, and its body."""
    first, *lines = (await reader.readuntil(b"\r\n\r\n"))[:-4].decode().split("\r\n")
    length = next((int(each[15:]) for each in lines if each.startswith("Content-Length:")), 0)
    headers = tuple(each for each in lines if not each.startswith(("Content-Length:", "Host:")))
    return first.split(" "), headers, await reader.readexactly(length)


def _write(writer, first, headers, body):
    writer.write("\r\n".join((first, *headers, f"Content-Length: {len(body)}", "", "")).encode() + body)
