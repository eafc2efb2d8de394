"""conda-forge's PostgreSQL, installed once into the user's cache."""

import os
import shutil
import sys
from pathlib import Path

from corridor.database.private.locks import locked
from corridor.database.private.programs import run
from corridor.errors import CorridorError

LONGEST_PREFIX = 255  # The room that conda's binaries leave for their own location.


def conda_binaries(major: int) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "corridor").resolve()
    prefix = cache / f"postgresql-{major}"
    if len(bytes(prefix)) > LONGEST_PREFIX:
        raise CorridorError(f"{cache} is too long a path to install PostgreSQL in: set XDG_CACHE_HOME")
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Written last. It names the prefix because the binaries do too: once moved, they must be installed anew.
    receipt = prefix / "installed-at"
    with locked(cache / "install.lock") as lock:
        if not (receipt.exists() and receipt.read_bytes() == bytes(prefix)):
            print(f"Installing PostgreSQL {major} from conda-forge into {prefix}", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            # A process of its own: the caller may be inside an event loop, and Ctrl-C must end the download.
            script = Path(__file__).with_name("download.py")
            command = [sys.executable, "-P", str(script), f"postgresql {major}.*", str(prefix)]
            run(f"Installing PostgreSQL {major} from conda-forge", command, lock, env=os.environ)
            os.sync()  # Or a power cut could leave a receipt for empty files.
            receipt.write_bytes(bytes(prefix))
    return prefix / "bin"
