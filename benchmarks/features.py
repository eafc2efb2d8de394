"""Every feature through each interface that has it, in a small home and in a large one.

Python calls it in this process, the API and the console are a `corridor serve`, and each command is a new
process. The two homes take turns. `scale.py` has the lists of payouts, and every filter.
"""

import argparse
import asyncio
import json
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from string import Template
from types import SimpleNamespace

import aiohttp

from benchmarks.features_homes import BULK, Home, busy_home, old_home, unique
from benchmarks.features_table import IN_A_BUSY_HOME, IN_AN_OLD_HOME, Feature
from benchmarks.figures import spread
from benchmarks.network import run
from benchmarks.visits import signed_in
from corridor.plain import Json

_CALLERS = ("python", "api", "console", "cli")
_LEAST_ROUNDS, _MOST_ROUNDS = 3, 15
_SLOW_MILLISECONDS = 500
_TARGET = 1.5
_LINE = "  {:26}{:8}{:>28}{:>28}{:>13}{:>11}"
_HIDDEN = re.compile('type="hidden" name="(token|once|shown)" value="(.*?)"')


@dataclass(frozen=True)
class Callers:
    home: Home
    http: aiohttp.ClientSession

    async def milliseconds(self, feature: Feature, caller: str) -> float:
        given = await feature.given(self.home) if feature.given else {}
        names = given | self.home.names | {"new": unique()}
        began = time.perf_counter()
        await getattr(self, caller)(feature, names)
        return 1000 * (time.perf_counter() - began)

    async def python(self, feature: Feature, names: Json) -> None:
        await feature.python(self.home.app, SimpleNamespace(**names))

    async def cli(self, feature: Feature, names: Json) -> None:
        words = shlex.split(Template(feature.cli).substitute(names))
        command = sys.executable, "-m", "corridor", *words
        variables = {"CORRIDOR_HOME": str(self.home.app.settings.home)}
        ran = await asyncio.to_thread(subprocess.run, command, env=variables, capture_output=True)
        if ran.returncode != feature.exits or b"Traceback" in ran.stderr:
            raise RuntimeError(f"{feature.name} exited with {ran.returncode}: {ran.stderr.decode()}")

    async def api(self, feature: Feature, names: Json) -> None:
        method, path, body = _request(feature.api, names)
        content = {"data": body.read_bytes()} if isinstance(body, Path) else {"json": body or None}
        await self._send(method, path, headers={"Idempotency-Key": names["new"]}, **content)

    async def console(self, feature: Feature, names: Json) -> None:
        """A form is fetched and then sent, and timed up to its redirect."""
        method, path, body = _request(feature.console, names)
        page = await self._send("GET", path)
        if method == "POST":
            form = aiohttp.FormData([*_HIDDEN.findall(page.decode()), ("reason", "x")])
            if isinstance(body, Path):
                form.add_field("file", body.read_bytes(), filename=body.name)
            else:
                form.add_fields(*body.items())
            await self._send(method, path, data=form)

    async def _send(self, method: str, path: str, **options: object) -> bytes:
        async with self.http.request(method, path, allow_redirects=False, **options) as reply:
            answer = await reply.read()
        if not reply.ok or reply.headers.get("location", "").startswith("/sign-in"):
            raise RuntimeError(f"{method} {path} was answered with {reply.status}: {answer[-2000:]!r}")
        return answer


def _request(template: str, names: Json) -> tuple[str, str, Json | Path]:
    method, _, rest = Template(template).substitute(names).partition(" ")
    path, _, body = rest.partition(" ")
    return method, path, names["file"] if template.endswith("$file") else json.loads(body or "{}")


async def rounds_of(feature: Feature, caller: str, homes: list[Callers], seconds: float) -> list[list[float]]:
    """The times in each home. The first round only warms up, unless it is too slow to be repeated."""

    async def one_round() -> list[float]:
        return [await each.milliseconds(feature, caller) for each in homes]

    rounds = [await one_round()]
    is_slow = caller == "cli" or (feature.grows and sum(rounds[0]) > _SLOW_MILLISECONDS)
    if not is_slow:
        rounds, stop_at = [], time.monotonic() + seconds
        while len(rounds) < _LEAST_ROUNDS or (len(rounds) < _MOST_ROUNDS and time.monotonic() < stop_at):
            rounds.append(await one_round())
    return [list(each) for each in zip(*rounds, strict=True)]


async def time_feature(feature: Feature, both: list[Callers], seconds: float) -> dict[str, float]:
    """Prints a line for each caller, and returns each one's median in the large home."""
    medians: dict[str, float] = {}
    for caller in (each for each in _CALLERS if getattr(feature, each)):
        # A command's start would drown any difference between the homes, unless its job grows.
        homes = both[1:] if caller == "cli" and not feature.grows else both
        *small, large = await rounds_of(feature, caller, homes, seconds)
        name, medians[caller] = "" if medians else feature.name, statistics.median(large)
        growth = medians[caller] / statistics.median(*small) if small else None
        line = _LINE.format(
            name,
            caller,
            _shown(*small) if small else "",
            _shown(large),
            f"{growth:.1f}x" if growth else "",
            f"{medians[caller] / medians['python']:,.1f}x" if feature.python and caller != "python" else "",
        )
        is_over = growth and growth > _TARGET and not feature.grows
        print(f"{line}  over" if is_over else line.rstrip(), flush=True)
    return medians


def _shown(times: list[float]) -> str:
    digits = int(max(times) < 100)
    return spread(times, digits) if len(times) > 1 else f"{times[0]:,.{digits}f} (once)"


async def main(small: int, large: int, seconds: float, only: str) -> None:
    kinds = [
        (f"Busy homes, with {small:,} and {large:,} of everything", busy_home, IN_A_BUSY_HOME),
        (f"Old homes, with {BULK * small:,} and {BULK * large:,} payouts", old_home, IN_AN_OLD_HOME),
    ]
    timed = []
    for title, opened, features in kinds:
        if not (wanted := [each for each in features if re.search(only, each.name)]):
            continue
        print(f"\n{title}", flush=True)
        async with AsyncExitStack() as cleanup:
            folder, both = Path(cleanup.enter_context(tempfile.TemporaryDirectory())), []
            for name, size in (("small", small), ("large", large)):
                home = await cleanup.enter_async_context(opened(folder / name, size))
                both.append(Callers(home, await cleanup.enter_async_context(signed_in(home.app))))
            print(_LINE.format("", "", "small, in ms", "large", "large/small", "to Python"))
            for feature in wanted:
                medians = await time_feature(feature, both, seconds)
                if feature.python and not feature.grows:
                    timed.append(medians)
    print("\nWhat each adds to the call in Python, over the features whose job does not grow")
    for caller in _CALLERS[1:]:
        if added := [each[caller] - each["python"] for each in timed if caller in each]:
            print(f"  {caller:9} {spread(added, 1)} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=int, default=50, help="Fewer would not fill a list's page.")
    parser.add_argument("--large", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=0.2, help="For one caller's rounds of one feature.")
    parser.add_argument("--only", default="", help="Only the features whose name matches this.")
    run(main(**vars(parser.parse_args())))
