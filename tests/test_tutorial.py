"""The tutorial's commands, as they stand in it, on free ports."""

import asyncio
import json
import os
import re
import shlex
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.processes import running_in
from tests.world import finish, spawn

ROOT = Path(__file__).parent.parent


@pytest.mark.long
async def test_it_prints_what_it_says_it_will(tmp_path, monkeypatch):
    page = (ROOT / "docs/tutorial.md").read_text()
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as two:
        ports = {"8000": one.getsockname()[1], "9000": two.getsockname()[1]}
    page = re.sub(r"\b[89]000\b", lambda found: str(ports[found[0]]), page)
    (start, *commands), expected = (re.findall(f"```{kind}\n(.*?)```", page, re.S) for kind in ("sh", "text"))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    dev = await spawn(*shlex.split(start)[1:], "--json")
    try:
        ready = json.loads(await dev.stdout.readline() or await dev.stderr.read())
        assert ready["url"] == f"http://127.0.0.1:{ports['8000']}"
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
        shell = await asyncio.create_subprocess_exec(
            "bash", "-ec", "".join(commands), process_group=0, **pipes
        )
        try:
            ran = await finish(shell)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    finally:
        dev.terminate()
        stopped = await finish(dev)
    assert (ran.status, stopped.status) == (0, 0), ran.err + stopped.err
    assert re.search(".*".join(map(re.escape, "".join(expected).splitlines())), ran.out, re.S), ran.out
    assert set(running_in(tmp_path)) == {os.getpid()}
