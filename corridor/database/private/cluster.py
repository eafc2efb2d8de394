"""Creating the data folder: all of it, or none."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from corridor.database.private.programs import hand_over, initdb_uid, run, unprivileged
from corridor.errors import CorridorError

# No passwords: whoever can reach the socket owns the files anyway.
INITDB_OPTIONS = [
    "--username=postgres",
    "--auth-local=trust",
    "--auth-host=reject",
    "-E",
    "UTF8",
    "--locale=C",
]

# Not a superuser, so SQL cannot reach files or run programs. DROP DATABASE (FORCE) needs pg_signal_backend.
SETUP = """\
CREATE ROLE corridor LOGIN CREATEDB IN ROLE pg_signal_backend
CREATE DATABASE corridor OWNER corridor
"""


def major_version(data: Path) -> int | None:
    """The version that wrote `data`, which no other can read. None if there is no data yet."""
    if not data.exists():
        return None
    try:
        return int((data / "PG_VERSION").read_text())
    except ValueError:
        raise CorridorError(f"{data / 'PG_VERSION'} is damaged: it should hold a version number") from None


def create(data: Path, binaries: Path, lock: int) -> None:
    draft = data.with_suffix(".new")
    if draft.exists():
        shutil.rmtree(draft)
    draft.mkdir()
    uid = initdb_uid()
    hand_over(draft, uid)
    with _initdb(binaries) as initdb:
        run("initdb", unprivileged([initdb, "-D", draft, *INITDB_OPTIONS], uid), lock)
    single_user = unprivileged(
        [binaries / "postgres", "--single", "-D", draft, "--exit_on_error=on", "postgres"], uid
    )
    run("Creating the database", single_user, lock, stdin=SETUP)
    draft.rename(data)
    _sync(data.parent)


@contextmanager
def _initdb(binaries: Path) -> Iterator[Path]:
    """initdb pastes its own real path into shell commands, so run a copy if a shell would misread that."""
    if not re.search(r'["$`\\]', str(binaries)):
        yield binaries / "initdb"
        return
    with TemporaryDirectory(prefix="corridor-", dir="/tmp") as plain:
        Path(plain, "bin").mkdir()
        for name in ("bin/postgres", "lib", "share"):
            Path(plain, name).symlink_to(binaries.parent / name)
        yield Path(shutil.copy(binaries / "initdb", Path(plain, "bin")))


def _sync(folder: Path) -> None:
    """Were the rename lost in a power cut, the next start would discard the data as a draft."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
