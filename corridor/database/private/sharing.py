"""One server for every process that uses a folder: the first in starts it, the last out stops it."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from corridor.database.private import server
from corridor.database.private.address import libpq_variables_hidden, socket_folder, url
from corridor.database.private.locks import is_locked, locked
from corridor.errors import CorridorError


@contextmanager
def private_server(folder: Path) -> Iterator[str]:
    """Keep the server in `folder` running, and give the URL of its `corridor` database."""
    folder = folder.resolve()
    with ExitStack() as stack:
        with _explained(folder):
            _make_private(folder)
            host = stack.enter_context(socket_folder(folder / server.DATA))
            stack.callback(_stop_if_unused, folder)
            # The gate puts arrivals and departures in a row, so nobody joins a server about to be stopped.
            with locked(folder / "gate.lock"):
                stack.enter_context(locked(folder / "users.lock", shared=True))
                server.ensure_running(folder, host)
        with libpq_variables_hidden():
            yield url(host)


def _stop_if_unused(folder: Path) -> None:
    with _explained(folder), locked(folder / "gate.lock"):
        if not is_locked(folder / "users.lock"):
            server.stop(folder)


def _make_private(folder: Path) -> None:
    """The folder's mode is the server's access control: the data and the socket are both behind it."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.stat().st_uid != os.geteuid():
        raise CorridorError(f"{folder} belongs to another user: run Corridor as its owner")
    folder.chmod(0o700)


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CorridorError(f"Cannot run PostgreSQL in {folder}: {error}") from error
