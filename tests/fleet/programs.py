"""The programs that `tests/fleet/install` provides, each run on loopback until its test ends."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from sqlalchemy import make_url

from corridor.database.private.programs import environment, server_uid, unprivileged

FLEET = Path(__file__).parents[2] / ".venv" / "fleet"


def installed(pattern):
    return next(FLEET.glob(pattern), None) or pytest.fail(f"{pattern} is missing: run tests/fleet/install")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Program:
    def __init__(self, command, port, log, **variables):
        self._command, self.port, self.log, self._variables = command, port, log, variables

    def __enter__(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self._command,
                env=environment() | self._variables,
                cwd="/",
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            while not self._is_ready():
                assert self.process.poll() is None, self.log.read_text()
                time.sleep(0.02)
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def _is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Temporal(Program):
    """It keeps its state in memory, so one that is started again has forgotten everything."""

    SETTINGS = (
        "frontend.enableServerVersionCheck=false",
        "frontend.enableCancelWorkerPollsOnShutdown=true",  # Or a worker may take a task with it as it stops.
        'history.timerProcessorMaxTimeShift="5ms"',  # Or no timer is shorter than a second.
    )

    def __init__(self, folder):
        port = free_port()
        self.address = f"127.0.0.1:{port}"
        command = [installed("conda/bin/temporal"), "server", "start-dev", "--headless", "--ip", "127.0.0.1"]
        command += ["--port", str(port), *(f"--dynamic-config-value={each}" for each in self.SETTINGS)]
        variables = {"HOME": str(folder), "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
        super().__init__(command, port, folder / "temporal.log", **variables)

    def _is_ready(self):
        return "Server:" in self.log.read_text()[self._logged_before :] and super()._is_ready()

    def __enter__(self):
        self._logged_before = len(self.log.read_text()) if self.log.exists() else 0
        return super().__enter__()


@contextmanager
def pgbouncer(folder, url, **settings):
    """Gives the URL of the same database through a pooler, which has its defaults but for `settings`."""
    direct, port = make_url(url), free_port()
    host, server_port = direct.host or direct.query["host"], direct.port or direct.query.get("port", 5432)
    settings = {"pool_mode": "transaction", "listen_addr": "127.0.0.1", "listen_port": port} | settings
    settings |= {"auth_type": "any", "unix_socket_dir": ""}
    lines = ["[databases]", f"* = host={host} port={server_port} user={direct.username}", "[pgbouncer]"]
    file = folder / f"pgbouncer-{port}.ini"
    file.write_text("\n".join([*lines, *(f"{name} = {value}" for name, value in settings.items()), ""]))
    command = unprivileged([installed("debian/usr/sbin/pgbouncer"), file], server_uid())
    libraries = str(installed("debian/usr/lib/*/libevent*").parent)
    with Program(command, port, file.with_suffix(".log"), LD_LIBRARY_PATH=libraries):
        yield f"postgresql://{direct.username}@127.0.0.1:{port}/{direct.database}"


def set_clocks(monkeypatch, offset):
    """For the processes that are started from here on. An `offset` is such as "+5h"."""
    monkeypatch.setenv("LD_PRELOAD", str(installed("debian/usr/lib/*/faketime/libfaketimeMT.so.1")))
    monkeypatch.setenv("FAKETIME", offset)
    monkeypatch.setenv("FAKETIME_DONT_FAKE_MONOTONIC", "1")
    monkeypatch.setenv("FAKETIME_FORCE_MONOTONIC_FIX", "0")
