"""The package as users get it, run from an empty folder outside the checkout."""

import json
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.processes import running_in

pytestmark = [pytest.mark.install, pytest.mark.timeout(900)]

CHECKOUT = Path(__file__).resolve().parents[1]
AS_ROOT = os.geteuid() == 0
NOBODY = pwd.getpwnam("nobody")


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], check=True)


def python_for_everyone():
    """Root's own Python may lie in a folder that is closed to a plain user."""
    if not AS_ROOT:
        return sys.executable
    new_enough = "import sys; sys.exit(sys.version_info < (3, 11))"
    for python in (os.path.realpath(sys.executable), shutil.which("python3", path=os.defpath)):
        opens_to_all = python and all(each.stat().st_mode & 0o001 for each in Path(python).parents)
        if opens_to_all and subprocess.run([python, "-c", new_enough]).returncode == 0:
            return python
    pytest.fail("no Python 3.11+ here can be run by a plain user")


@pytest.fixture(scope="module", params=["wheel", "git"])
def command(request):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        source = f"git+{CHECKOUT.as_uri()}"
        if request.param == "wheel":
            pip("wheel", "--no-deps", "--wheel-dir", folder, CHECKOUT)
            (source,) = folder.glob("*.whl")
        subprocess.run([python_for_everyone(), "-m", "venv", "--without-pip", folder / "venv"], check=True)
        pip("--python", folder / "venv/bin/python", "install", source)
        yield folder / "venv/bin/corridor"


@pytest.mark.parametrize("postgres", ["the machine's", "conda-forge"])
@pytest.mark.parametrize("user", ["root", "plain"])
def test_the_demo_runs(command, user, postgres):
    if user == "root" and not AS_ROOT:
        pytest.skip("only root can test as root")
    with tempfile.TemporaryDirectory() as home:
        identity = {}
        if user == "plain" and AS_ROOT:
            os.chown(home, NOBODY.pw_uid, NOBODY.pw_gid)
            identity = {"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "extra_groups": []}
        variables = os.environ | {"HOME": home, "TMPDIR": home, "XDG_CACHE_HOME": f"{home}/cache"}
        if postgres == "conda-forge":
            variables["CORRIDOR_POSTGRES_BIN"] = postgres
        ran = subprocess.run(
            [command, "demo", "--json"], cwd=home, env=variables, capture_output=True, text=True, **identity
        )
        assert ran.returncode == 0, ran.stderr
        report = json.loads(ran.stdout)
        assert {each["status"] for each in report["payouts"]} == {"completed", "compensated", "manual_review"}
        assert report["findings"] == []
        assert running_in(home) == []
        assert postgres != "conda-forge" or list(Path(home).glob("cache/corridor/**/initdb"))
