"""Choosing the folder of PostgreSQL's binaries."""

import os
import re
import subprocess
from collections.abc import Iterator
from glob import glob
from pathlib import Path

from corridor.database.private.conda import conda_binaries
from corridor.database.private.programs import environment
from corridor.errors import CorridorError

VARIABLE = "CORRIDOR_POSTGRES_BIN"
OLDEST_MAJOR = 15
CONDA_MAJOR = 18

USUAL_FOLDERS = [
    "/usr/lib/postgresql/*/bin",  # Debian, Ubuntu
    "/usr/pgsql-*/bin",  # Red Hat
    "/usr/libexec/postgresql*",  # Alpine
    "/usr/local/pgsql/bin",  # Built from source
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
    "/Applications/Postgres.app/Contents/Versions/*/bin",
]


def find_binaries(major: int | None) -> Path:
    """Binaries of exactly that major version, or with None, of any that is recent enough."""
    choice = os.environ.get(VARIABLE)
    if choice != "conda-forge":
        for folder in [choice] if choice else _machine_folders():
            binaries = Path(folder, "postgres").resolve().parent
            found = _major_version(binaries)
            if found >= OLDEST_MAJOR and major in (None, found):
                return binaries
        if choice:
            wanted = f"{major}, which wrote the data" if major else f"{OLDEST_MAJOR} or later"
            raise CorridorError(f"{VARIABLE}: {choice} has no postgres and initdb of version {wanted}")
    return conda_binaries(major or CONDA_MAJOR)


def _machine_folders() -> Iterator[str]:
    yield from filter(os.path.isabs, os.get_exec_path())
    for pattern in USUAL_FOLDERS:
        yield from sorted(glob(pattern), reverse=True)


def _major_version(binaries: Path) -> int:
    """0 unless the folder holds a server that runs."""
    if not all(os.access(binaries / name, os.X_OK) for name in ("postgres", "initdb")):
        return 0
    result = subprocess.run([binaries / "postgres", "--version"], env=environment(), capture_output=True)
    version = re.search(rb"\(PostgreSQL\) (\d+)", result.stdout)
    return int(version[1]) if version else 0
