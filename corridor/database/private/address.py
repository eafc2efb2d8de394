"""How a client reaches the server."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from corridor.database.private.locks import locked

PORT = 5432  # Only a part of the socket's name: nothing listens on TCP.
SOCKET = f".s.PGSQL.{PORT}"


def url(host: Path) -> str:
    return f"postgresql://corridor@/corridor?host={host}&port={PORT}"


@contextmanager
def socket_folder(data: Path) -> Iterator[Path]:
    """Give a name for `data` that fits in a socket address (103 bytes on macOS) and needs no escaping."""
    if re.fullmatch(r"[A-Za-z0-9_./-]{1,103}", str(data / SOCKET)):
        yield data
        return
    # TMPDIR may be just as long or odd. The lock keeps systemd-tmpfiles from sweeping the link away.
    with TemporaryDirectory(prefix="corridor-", dir="/tmp") as short, locked(Path(short), shared=True):
        link = Path(short, "data")
        link.symlink_to(data)
        yield link


@contextmanager
def libpq_variables_hidden() -> Iterator[None]:
    """They describe some other server, and a URL cannot undo them all: PGHOSTADDR overrides its host."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if re.fullmatch("PG[A-Z]+", name)}
    try:
        yield
    finally:
        os.environ.update(hidden)
