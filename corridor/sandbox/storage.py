"""The sandbox's folder: one SQLite database, used by one sandbox at a time.

Every part shares the connection. None awaits inside a transaction, so transactions never interleave.
"""

import fcntl
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from stellar_sdk import Keypair

from corridor.errors import CorridorError

_SETUP = """
PRAGMA journal_mode = WAL;
-- A commit outlives a killed process without making the event loop wait for the disk.
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS secrets (name TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS ports (service TEXT PRIMARY KEY, port INTEGER NOT NULL);
"""


@contextmanager
def open_database(folder: Path) -> Iterator[sqlite3.Connection]:
    path = folder / "sandbox.sqlite"
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # The kernel releases this lock when the process dies, however it dies.
            fcntl.flock(stack.enter_context((folder / "lock").open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            # It holds secret keys. SQLite gives its side files the same mode.
            path.touch(mode=0o600)
            database = stack.enter_context(closing(sqlite3.connect(path)))
            database.executescript(_SETUP)
        except BlockingIOError:
            raise CorridorError(f"A sandbox is already running in {folder}") from None
        except (OSError, sqlite3.DatabaseError) as error:
            raise CorridorError(f"Cannot keep the sandbox in {folder}: {error}") from error
        database.row_factory = sqlite3.Row
        yield database


def stored_secret(database: sqlite3.Connection, name: str) -> bytes:
    """Return the 32 random bytes kept under this name, drawing them on first use."""
    with database:
        database.execute("INSERT OR IGNORE INTO secrets VALUES (?, ?)", (name, secrets.token_bytes(32)))
    return bytes(database.execute("SELECT value FROM secrets WHERE name = ?", (name,)).fetchone()["value"])


def stored_keypair(database: sqlite3.Connection, name: str) -> Keypair:
    return Keypair.from_raw_ed25519_seed(stored_secret(database, name))
