"""Starting and stopping the server.

Every PostgreSQL process inherits the lock on server.lock, so the lock says whether any is alive.
postmaster.pid cannot: it outlives a crash, and its process id may be anyone's by then.
"""

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from corridor.database.private import cluster
from corridor.database.private.address import PORT, SOCKET
from corridor.database.private.binaries import find_binaries
from corridor.database.private.locks import is_locked, locked
from corridor.database.private.programs import cause, environment, hand_over, server_uid, unprivileged
from corridor.errors import CorridorError

DATA = "data"
LOCK = "server.lock"
LOG = "log"
PATIENCE_SECONDS = 300  # Recovery after a crash may replay gigabytes.

SETTINGS = {
    "listen_addresses": "",
    "port": str(PORT),
    "unix_socket_directories": ".",  # The data folder, by a name that is never too long.
    "unix_socket_permissions": "0700",
    "fsync": "on",
    "shared_buffers": "256MB",
    "max_connections": "200",
    "max_wal_size": "2GB",
    "jit": "off",
    # One file for each weekday, overwritten a week later.
    "logging_collector": "on",
    "log_directory": f"../{LOG}",
    "log_filename": "%a.log",
    "log_truncate_on_rotation": "on",
    "log_checkpoints": "off",
    # Statements, their errors and the errors' details all quote personal data.
    "log_min_messages": "log",
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
}


def ensure_running(folder: Path, host: Path) -> None:
    """Return once the server accepts connections through the socket in `host`."""

    def comes_up() -> bool:
        _wait(lambda: not is_locked(folder / LOCK) or _is_ready(host), f"start in {folder}")
        return is_locked(folder / LOCK)

    # A process that was killed may have left a server in any state, from starting to stopping.
    if comes_up():
        return
    _start(folder)
    if not comes_up():
        log = "".join(file.read_text(errors="replace") for file in sorted((folder / LOG).iterdir()))
        raise CorridorError(f"PostgreSQL did not start: {cause(log)} (see {folder / LOG})")


def stop(folder: Path) -> None:
    """Return once every process of the server has exited."""
    _wait(lambda: not is_locked(folder / LOCK) or bool(_pid_file(folder / DATA)), f"stop in {folder}")
    if is_locked(folder / LOCK):
        with suppress(IndexError, ProcessLookupError):  # It is already on its way out.
            os.kill(int(_pid_file(folder / DATA)[0]), signal.SIGINT)  # A fast, clean shutdown.
        _wait(lambda: not is_locked(folder / LOCK), f"stop in {folder}")


def _start(folder: Path) -> None:
    data = folder / DATA
    binaries = find_binaries(cluster.major_version(data))
    for stale in ("postmaster.pid", f"{SOCKET}.lock"):
        (data / stale).unlink(missing_ok=True)
    with locked(folder / LOCK) as lock:
        if not data.exists():
            cluster.create(data, binaries, lock)
        hand_over(data, server_uid())
        options = [f"--{name}={value}" for name, value in SETTINGS.items()]
        command = unprivileged([binaries / "postgres", "-D", data, *options], server_uid())
        with (_fresh_log_folder(folder) / "start.log").open("w") as log:
            # The shell exits at once, so the server is neither our child nor in our process group.
            subprocess.run(
                ["/bin/sh", "-c", '"$@" &', "sh", *command],
                cwd="/",
                env=environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock],
                start_new_session=True,
            )


def _fresh_log_folder(folder: Path) -> Path:
    log, previous = folder / LOG, folder / f"{LOG}.previous"
    if log.exists():
        shutil.rmtree(previous, ignore_errors=True)
        log.rename(previous)
    log.mkdir()
    return log


def _is_ready(data: Path) -> bool:
    # The file still says "ready" after the postmaster is killed, but then nobody answers.
    with socket.socket(socket.AF_UNIX) as probe:
        return _pid_file(data)[-1:] == [b"ready"] and probe.connect_ex(str(data / SOCKET)) == 0


def _pid_file(data: Path) -> list[bytes]:
    """The words of postmaster.pid: the process id comes first, and the status last."""
    try:
        return (data / "postmaster.pid").read_bytes().split()
    except FileNotFoundError:
        return []


def _wait(done: Callable[[], bool], action: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not done():
        if time.monotonic() > deadline:
            raise CorridorError(f"PostgreSQL did not {action} within {PATIENCE_SECONDS} seconds")
        time.sleep(0.01)
