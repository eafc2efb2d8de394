"""Running PostgreSQL's programs, which refuse to run as root."""

import os
import pwd
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from corridor.errors import CorridorError

Command = Sequence[str | Path]

# Debian and systemd give this id to no account, so no other process can signal the server.
UNASSIGNED_UID = 65530


def server_uid() -> int:
    return os.geteuid() or UNASSIGNED_UID


def initdb_uid() -> int:
    """Unlike the server, initdb insists on an account that has a name."""
    try:
        return os.geteuid() or pwd.getpwnam("nobody").pw_uid
    except KeyError:
        raise CorridorError("To create a database as root, the account 'nobody' must exist") from None


def hand_over(data: Path, uid: int) -> None:
    """PostgreSQL checks the owner and the mode of its data folder, and a copy may have lost both."""
    os.chown(data, uid, -1)
    data.chmod(0o700)


def unprivileged(command: Command, uid: int) -> Command:
    if uid == os.geteuid():
        return command
    return [sys.executable, "-I", "-S", Path(__file__).with_name("leave_root.py"), str(uid), *command]


def environment() -> dict[str, str]:
    """Next to nothing: PG* variables and locales would steer the server, and our secrets are not its own."""
    kept = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    return kept | {"LC_ALL": "C", "TZ": "UTC"}


def run(
    what: str, command: Command, lock: int, *, stdin: str = "", env: Mapping[str, str] | None = None
) -> None:
    """Run a program to its end. It inherits `lock`, so if we are killed, our successor waits for it."""
    result = subprocess.run(
        command,
        cwd="/",
        env=env or environment(),
        input=stdin,
        capture_output=True,
        errors="replace",
        pass_fds=[lock],
    )
    if result.returncode:
        raise CorridorError(f"{what} failed: {cause(result.stderr)}")


def cause(output: str) -> str:
    """The one line of a program's output that best says why it failed."""
    if complaint := re.search(r"(?:FATAL|PANIC|error): +(.+)", output):
        return complaint[1]
    return output.strip().rpartition("\n")[2] or "it gave no reason"
