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

# Raised whenever an older folder would lack a table's column or an account of the first ledger.
_LAYOUT = 1
_SETUP = f"""
PRAGMA journal_mode = WAL;
-- A commit outlives a killed process without making the event loop wait for the disk.
PRAGMA synchronous = NORMAL;
PRAGMA cache_size = -64000;  -- in kB
PRAGMA user_version = {_LAYOUT};
CREATE TABLE IF NOT EXISTS secrets (name TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS ports (service TEXT PRIMARY KEY, port INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS outside_network (passphrase TEXT PRIMARY KEY);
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
            _check_layout(database, folder)
            database.executescript(_SETUP)
        except BlockingIOError:
            raise CorridorError(f"A sandbox is already running in {folder}") from None
        except (OSError, sqlite3.DatabaseError) as error:
            raise CorridorError(f"Cannot keep the sandbox in {folder}: {error}") from error
        database.row_factory = sqlite3.Row
        yield database


def _check_layout(database: sqlite3.Connection, folder: Path) -> None:
    used = database.execute("SELECT 1 FROM sqlite_master").fetchone()
    if used and database.execute("PRAGMA user_version").fetchone()[0] != _LAYOUT:
        raise CorridorError(f"{folder} holds a sandbox of another version of Corridor: use another folder")


def claim_folder(database: sqlite3.Connection, folder: Path, passphrase: str | None) -> None:
    """Tie the folder to the outside network with this passphrase, or with None, to a network of its own."""
    outside = database.execute("SELECT passphrase FROM outside_network").fetchone()
    if outside and outside["passphrase"] != passphrase:
        raise CorridorError(
            f"{folder} holds anchors for the network {outside['passphrase']!r}: use another folder"
        )
    if passphrase is not None:
        if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'ledgers'").fetchone():
            raise CorridorError(f"{folder} holds a full sandbox with its own network: use another folder")
        with database:
            database.execute("INSERT OR IGNORE INTO outside_network VALUES (?)", (passphrase,))


def stored_secret(database: sqlite3.Connection, name: str) -> bytes:
    """Return the 32 random bytes kept under this name, drawing them on first use."""
    with database:
        database.execute("INSERT OR IGNORE INTO secrets VALUES (?, ?)", (name, secrets.token_bytes(32)))
    return bytes(database.execute("SELECT value FROM secrets WHERE name = ?", (name,)).fetchone()["value"])


def stored_keypair(database: sqlite3.Connection, name: str) -> Keypair:
    return Keypair.from_raw_ed25519_seed(stored_secret(database, name))
