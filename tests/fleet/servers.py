"""A PostgreSQL primary with a synchronous standby, and a way for a server to vanish."""

import asyncio
import ctypes
import os
import shutil
import signal
import socket
import struct
import time
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress

import psycopg

from corridor.database.private import cluster
from corridor.database.private.binaries import find_binaries
from corridor.database.private.locks import locked
from corridor.database.private.programs import hand_over, server_uid, unprivileged
from tests.fleet.programs import Program, free_port

_SO_ATTACH_FILTER = 26
_DROP = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0))  # A socket filter: "return 0".


class Postgres(Program):
    def __init__(self, data, **settings):
        port = free_port()
        settings |= {"port": port, "listen_addresses": "127.0.0.1", "unix_socket_directories": ""}
        (data / "pg_hba.conf").write_text("host all,replication all 127.0.0.1/32 trust\n")
        hand_over(data, server_uid())
        options = [f"--{name}={value}" for name, value in settings.items()]
        command = [find_binaries(cluster.major_version(data)) / "postgres", "-D", data, *options]
        super().__init__(unprivileged(command, server_uid()), port, data.with_suffix(".log"))

    def sql(self, statement):
        """As the superuser, in Corridor's database."""
        with psycopg.connect(
            f"postgresql://postgres@127.0.0.1:{self.port}/corridor", autocommit=True
        ) as admin:
            answer = admin.execute(statement)
            return answer.fetchall() if answer.description else None

    def kill(self):
        """With no last word to any client, and nothing more written."""
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    @contextmanager
    def deaf(self):
        """As a standby, it confirms nothing meanwhile."""
        ((receiver,),) = self.sql("select pid from pg_stat_wal_receiver")
        os.kill(receiver, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(receiver, signal.SIGCONT)

    def _is_ready(self):
        with suppress(psycopg.OperationalError):
            return self.sql("select true")
        return False


@contextmanager
def primary_and_standby(folder):
    with locked(folder / "lock") as lock:
        cluster.create(folder / "primary", find_binaries(None), lock)
    shutil.copytree(folder / "primary", folder / "standby")
    (folder / "standby" / "standby.signal").touch()
    with ExitStack() as running:
        # `local` would not wait for the standby, so Corridor has to overrule it.
        primary = Postgres(folder / "primary", synchronous_standby_names="*", synchronous_commit="local")
        follows = f"host=127.0.0.1 port={running.enter_context(primary).port} user=postgres"
        standby = running.enter_context(Postgres(folder / "standby", primary_conninfo=follows))
        while primary.sql("select sync_state from pg_stat_replication") != [("sync",)]:
            time.sleep(0.02)
        yield primary, standby


class Cable:
    """Carries connections to a port until it is cut. Then every packet is dropped, and no reset is sent."""

    def __init__(self, target):
        self._target = target
        self._writers = []
        self._is_cut = False

    @asynccontextmanager
    async def plugged_in(self, tls=None):
        self._server = await asyncio.start_server(self._carry, "127.0.0.1", 0, ssl=tls)
        self.port = self._server.sockets[0].getsockname()[1]
        try:
            yield self
        finally:
            self._server.close()
            for each in self._writers:
                each.transport.abort()

    def cut(self):
        self._is_cut = True
        program = struct.pack("HP", 1, ctypes.addressof(_DROP))
        open_ends = [each.get_extra_info("socket") for each in self._writers if not each.is_closing()]
        for each in [*self._server.sockets, *open_ends]:
            each.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program)

    async def _carry(self, reader, writer):
        self._writers.append(writer)
        with suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._target)
            self._writers.append(far_writer)
            await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))
        if not self._is_cut:
            writer.close()

    async def _copy(self, reader, writer):
        while (data := await reader.read(65536)) and not self._is_cut:
            writer.write(data)
        if not self._is_cut:
            writer.close()
