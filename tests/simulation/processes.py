"""Real `corridor worker` processes, and a PostgreSQL server that can be restarted under them."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from sqlalchemy import make_url

from corridor.database.private import server
from corridor.database.private.locks import is_locked

SHUTDOWNS = {"fast": signal.SIGINT, "immediate": signal.SIGQUIT}


class WorkerProcess:
    def __init__(self, run):
        variables = {
            f"CORRIDOR_{name.upper()}": value if isinstance(value, str) else json.dumps(value)
            for name, value in run.settings.items()
        }
        variables["CORRIDOR_HOME"] = str(run.folder)
        self._log = run.folder / f"worker-{time.time_ns()}.log"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "corridor", "worker"], env=os.environ | variables, stderr=log
            )

    async def has_started(self):
        """Until then, it exits if its database is out of reach."""
        return "worker started" in self._log.read_text()

    @property
    def alive(self):
        return self._process.poll() is None

    def send(self, signal_number):
        self._process.send_signal(signal_number)

    async def crash(self):
        self._process.kill()
        await asyncio.to_thread(self._process.wait)


async def restart_postgres(folder, url, mode):
    """An immediate shutdown writes nothing out, so the next start recovers as after a crash."""
    os.kill(int((folder / server.DATA / "postmaster.pid").read_text().split()[0]), SHUTDOWNS[mode])
    while is_locked(folder / server.LOCK):  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    await asyncio.to_thread(server.ensure_running, folder, Path(make_url(url).query["host"]))
