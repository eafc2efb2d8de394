import os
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


def cpu_seconds(pid):
    """Of a process and its children, living or ended."""
    ticks = 0
    for each in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = each.read_text().rpartition(")")[2].split()
        except OSError:
            continue
        if str(pid) in (each.parent.name, fields[1]):
            ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")
