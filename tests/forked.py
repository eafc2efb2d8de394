"""The `corridor` command in a process of its own, forked from one that has done the slow imports."""

import asyncio
import contextlib
import multiprocessing.forkserver
import os
import sys
from pathlib import Path
from tempfile import NamedTemporaryFile

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.preloaded"])


def _read_at_start():
    return {
        name: each
        for name, each in os.environ.items()
        if name.startswith(("PYTHON", "LD_", "LC_", "LANG", "TZ", "TMPDIR"))
    }


_USUAL = _read_at_start()


def can_fork():
    """Not if a test has set a variable, such as PYTHONPATH, that only a new process would heed."""
    return _read_at_start() == _USUAL


async def run_forked(arguments, variables):
    """Returns the exit status, stdout and stderr."""
    with contextlib.chdir(Path(__file__).parent.parent):  # Where it finds the code to import.
        multiprocessing.forkserver.ensure_running()
    with NamedTemporaryFile() as out, NamedTemporaryFile() as err:
        process = _CONTEXT.Process(target=_command, args=(arguments, variables, out.name, err.name))
        await asyncio.to_thread(process.start)
        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(process.sentinel, ended.set)
        try:
            await ended.wait()
        except BaseException:
            process.kill()
            raise
        finally:
            loop.remove_reader(process.sentinel)
            process.join()
        return process.exitcode, out.read().decode(), err.read().decode()


def _command(arguments, variables, *outputs):
    from corridor.cli import main

    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY), descriptor)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv[1:] = map(os.fspath, arguments)
    main()
