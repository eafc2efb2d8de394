from contextlib import suppress
from pathlib import Path


def running_in(folder):
    """The ids of the processes whose working folder is under `folder`, as a PostgreSQL server's is."""
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with suppress(OSError):
            if link.readlink().is_relative_to(folder):
                found.append(int(link.parent.name))
    return found
