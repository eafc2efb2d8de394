"""The way from one process to one PostgreSQL server, as a TCP proxy that can reset it or hold it up."""

import asyncio
from contextlib import asynccontextmanager, contextmanager, suppress


class Wire:
    """Set `holds` to a test of what a client sends: its connection then stands still until `let_through`."""

    def __init__(self, target):
        self.holds = None
        self.held = []
        self.answers = []  # All that the server has said on connections that were let through.
        self._target = target
        self._released, self._audible = asyncio.Event(), asyncio.Event()
        self._audible.set()
        self._refusing = False
        self._ends, self._late = set(), set()

    @asynccontextmanager
    async def laid(self):
        server = await asyncio.start_server(self._carry, "127.0.0.1", 0)
        self.port = server.sockets[0].getsockname()[1]
        try:
            yield self
        finally:
            server.close()
            self._reset()
            self.let_through()

    def let_through(self):
        self.holds = None
        self._released.set()

    @contextmanager
    def resetting(self):
        """Every connection is broken off, and so is each new one."""
        self._refusing = True
        self._reset()
        try:
            yield
        finally:
            self._refusing = False

    @contextmanager
    def silent(self):
        """Nothing passes either way, not even a close. Afterwards it all arrives, late."""
        self._audible.clear()
        try:
            yield
        finally:
            self._audible.set()

    def _reset(self):
        for each in self._ends:
            each.transport.abort()

    async def _carry(self, reader, client):
        ends = {client}
        with suppress(OSError):
            await self._audible.wait()
            if not self._refusing:
                far_reader, server = await asyncio.open_connection("127.0.0.1", self._target)
                ends.add(server)
                self._ends |= ends
                await asyncio.gather(
                    self._copy(reader, server, lambda data: self._asked(client, data)),
                    self._copy(far_reader, client, lambda data: self._answered(client, data)),
                )
        self._ends -= ends
        for each in ends:
            each.transport.abort()

    async def _copy(self, reader, writer, on_the_way):
        with suppress(OSError):
            while data := await reader.read(2**18):
                await on_the_way(data)
                await self._audible.wait()
                if not writer.is_closing():
                    writer.write(data)
        await self._audible.wait()
        writer.close()

    async def _asked(self, client, data):
        if self.holds and self.holds(data):
            self.held.append(data)
            await self._released.wait()
            self._late.add(client)

    async def _answered(self, client, data):
        if client in self._late:
            self.answers.append(data)
