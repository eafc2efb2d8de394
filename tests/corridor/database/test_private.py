"""The private server, tested on real servers and from real processes."""

import fcntl
import os
import pwd
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg
import pytest
import sqlalchemy

import corridor
from corridor.database.private import private_server
from corridor.database.private.binaries import find_binaries
from corridor.errors import CorridorError

ODD = """a b,c 'd' "e" $f %41 ?g=h&é""" + "x" * 90
SYSTEM_PYTHON = "/usr/bin/python3"
ROOT = os.geteuid() == 0
as_root = pytest.mark.skipif(not ROOT, reason="needs root")

# Prints the URL, and holds the server until its input ends.
HOLDER = """
import pathlib, signal, sys
from corridor.database.private import private_server
signal.signal(signal.SIGINT, signal.default_int_handler)
with private_server(pathlib.Path(sys.argv[1])) as url:
    try:
        print(url, flush=True)
        sys.stdin.read()
    except KeyboardInterrupt:
        print("draining", flush=True)
        sys.stdin.read()
"""


def holder(folder, python=sys.executable, **options):
    """Use it in a `with`: leaving the block makes the holder leave."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([python, "-c", HOLDER, folder], start_new_session=True, **pipes, **options)


def heard(process):
    line = process.stdout.readline().strip()
    assert line, "the holder failed"
    return line


def ask(url, query, **options):
    with psycopg.connect(url, autocommit=True, **options) as connection:
        cursor = connection.execute(query)
        return cursor.fetchone()[0] if cursor.description else None


def started_at(url):
    return ask(url, "SELECT pg_postmaster_start_time()")


def is_stopped(folder):
    with (folder / "server.lock").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return not (folder / "data/postmaster.pid").exists()


def wait_for(condition):
    while not condition():
        time.sleep(0.005)


def nobody():
    account = pwd.getpwnam("nobody")
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    """One folder for the tests that need no fresh one, since initdb is the slow part."""
    folder = tmp_path_factory.mktemp("private") / "postgres"
    with private_server(folder) as url:
        ask(url, "CREATE TABLE kept AS SELECT 42 AS answer")
    return folder


@pytest.fixture
def folder(stopped):
    yield stopped
    assert is_stopped(stopped)


@pytest.fixture
def public():
    """A folder that every user can enter, which pytest's own are not."""
    with TemporaryDirectory(dir="/tmp") as name:
        os.chmod(name, 0o755)
        yield Path(name)


@contextmanager
def plain_user_holder(public, folder, **variables):
    """A holder that is not root. Ours may be a Python and a checkout that only root can read."""
    env = os.environ | {"XDG_CACHE_HOME": ""} | variables
    options = {}
    if ROOT:
        if subprocess.run([SYSTEM_PYTHON, "-c", "import tomllib"]).returncode:
            pytest.skip(f"needs {SYSTEM_PYTHON} 3.11 or later")
        source = Path(corridor.__file__).parent
        shutil.copytree(source / "database/private", public / "corridor/database/private")
        shutil.copy(source / "errors.py", public / "corridor")
        if variables.get("CORRIDOR_POSTGRES_BIN") == "conda-forge":
            shutil.copytree(Path(find_spec("rattler").origin).parent, public / "rattler")
        os.chown(folder.parent, nobody()["user"], -1)
        env["PYTHONPATH"] = str(public)
        options = {"python": SYSTEM_PYTHON, "cwd": public, **nobody()}
    with holder(folder, env=env, **options) as process:
        yield process


def test_processes_share_one_server_and_the_last_out_stops_it(folder):
    with holder(folder) as first:
        started = started_at(heard(first))
        with private_server(folder) as url:
            first.communicate()
            assert started_at(url) == started
    assert is_stopped(folder)


def test_joining_runs_no_program_and_imports_nothing_heavy(folder):
    join = """
import pathlib, subprocess, sys
from corridor.database.private import private_server
subprocess.Popen = None
with private_server(pathlib.Path(sys.argv[1])):
    print("rattler" in sys.modules)
"""
    with private_server(folder):
        assert subprocess.check_output([sys.executable, "-c", join, folder]) == b"False\n"


def test_arrivals_and_departures_may_race(folder):
    def visit(_):
        with private_server(folder) as url:
            return ask(url, "TABLE kept")

    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(visit, range(30))) == {42}


def test_the_server_of_a_killed_holder_is_adopted(folder):
    with holder(folder) as killed:
        started = started_at(heard(killed))
        os.killpg(killed.pid, signal.SIGKILL)
    with private_server(folder) as url:
        assert started_at(url) == started
    assert is_stopped(folder)


def test_ctrl_c_spares_the_server_while_its_holder_drains(folder):
    with holder(folder) as process:
        url = heard(process)
        os.killpg(process.pid, signal.SIGINT)
        assert heard(process) == "draining"
        assert ask(url, "TABLE kept") == 42


def test_an_error_in_the_block_passes_through_and_stops_the_server(folder):
    with pytest.raises(FileNotFoundError), private_server(folder):
        raise FileNotFoundError
    assert is_stopped(folder)


def test_a_crashed_server_recovers_though_its_process_id_was_reused(folder):
    pid_file = folder / "data/postmaster.pid"
    with private_server(folder) as url:
        ask(url, "CREATE TABLE committed AS SELECT 7")
        pid, rest = pid_file.read_text().split("\n", 1)
        os.kill(int(pid), signal.SIGKILL)
        wait_for(lambda: psycopg.pq.PGconn.ping(url.encode()) == psycopg.pq.Ping.NO_RESPONSE)
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=pid_file.stat().st_uid) as bystander:
            pid_file.write_text(f"{bystander.pid}\n{rest}")
            with private_server(folder) as url:
                assert ask(url, "TABLE committed") == 7
            assert bystander.poll() is None


def test_a_copy_works_beside_the_original(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / "data").chmod(0o755)
    with private_server(folder) as original, private_server(copy) as copied:
        assert ask(copied, "UPDATE kept SET answer = 1 RETURNING answer") == 1
        assert ask(original, "TABLE kept") == 42


def test_many_processes_may_be_first(tmp_path):
    with ExitStack() as stack:
        processes = [stack.enter_context(holder(tmp_path / "postgres")) for _ in range(6)]
        assert len({started_at(heard(process)) for process in processes}) == 1
    assert is_stopped(tmp_path / "postgres")


@pytest.mark.parametrize("kill", [os.kill, os.killpg], ids=["initdb lives on", "initdb dies too"])
def test_a_first_start_killed_halfway_is_done_again(tmp_path, kill):
    with holder(tmp_path) as killed:
        wait_for((tmp_path / "data.new/global/pg_control").exists)
        kill(killed.pid, signal.SIGKILL)
    with private_server(tmp_path) as url:
        assert ask(url, "SELECT current_database()") == "corridor"


def test_a_long_and_odd_path_behind_a_closed_folder_serves_every_client(tmp_path):
    closed = tmp_path / "closed"
    closed.mkdir(mode=0o700)
    folder = closed / ODD / ODD / "postgres"
    with private_server(folder) as url:
        assert ask(url, "SHOW data_directory", user="postgres") == str(folder / "data")
        ask(url, "CREATE DATABASE other")
        other = sqlalchemy.make_url(url).set(drivername="postgresql+psycopg", database="other")
        with sqlalchemy.create_engine(other, poolclass=sqlalchemy.NullPool).connect() as connection:
            assert connection.scalar(sqlalchemy.text("SELECT current_database()")) == "other"
        psql = [find_binaries(None) / "psql", "-XAtc", "SELECT current_database()", url]
        assert subprocess.check_output(psql) == b"corridor\n"
    assert closed.stat().st_mode & 0o777 == 0o700
    assert not Path(other.query["host"]).parent.exists()


def test_a_plain_user_runs_a_server(public):
    home = public / ODD
    home.mkdir(mode=0o700)
    with plain_user_holder(public, home / "postgres", HOME=str(home)) as process:
        assert ask(heard(process), "SELECT current_user") == "corridor"
        assert (home / "postgres/data").stat().st_uid == home.stat().st_uid != 0
    assert is_stopped(home / "postgres")


@as_root
def test_no_other_user_can_connect_or_read(folder, public):
    moved = shutil.copytree(folder, public / "postgres")
    moved.chmod(0o755)
    connect = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1] + '/.s.PGSQL.5432')"
    read = "import sys; open(sys.argv[1] + '/PG_VERSION')"
    with private_server(moved) as url:
        host = sqlalchemy.make_url(url).query["host"]
        # Not even the users that initdb and the server run as.
        for uid in (nobody()["user"], (moved / "data").stat().st_uid):
            for attempt in (connect, read):
                command = [SYSTEM_PYTHON, "-c", attempt, host]
                result = subprocess.run(command, cwd="/", capture_output=True, **nobody() | {"user": uid})
                assert b"PermissionError" in result.stderr


@as_root
def test_root_leaves_the_folder_of_another_user_alone(tmp_path):
    os.chown(tmp_path, nobody()["user"], -1)
    with pytest.raises(CorridorError, match="belongs to another user"), private_server(tmp_path):
        pass
    assert not list(tmp_path.iterdir())


def test_settings_hold_whatever_the_environment_says(tmp_path, monkeypatch):
    variables = {"PGHOSTADDR": "invalid", "PGSERVICE": "absent", "PGPORT": "x", "PGDATA": str(tmp_path / "x")}
    for name, value in (variables | {"LC_ALL": "xx_XX.ISO-8859-1"}).items():
        monkeypatch.setenv(name, value)
    with private_server(tmp_path) as url:
        assert ask(url, "SHOW fsync") == "on"
        assert ask(url, "SHOW listen_addresses") == ""
        assert ask(url, "SHOW server_encoding") == "UTF8"
        assert ask(url, "SELECT datcollate FROM pg_database WHERE datname = 'corridor'") == "C"
        assert ask(url, "SHOW is_superuser") == "off"
    assert variables.items() <= os.environ.items()


def test_the_log_holds_no_personal_data(folder):
    with private_server(folder) as url, psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CREATE TEMPORARY TABLE people (name text CHECK (name = ''))")
        for query in ("INSERT INTO people VALUES (%s)", "SELECT %s::int"):
            with pytest.raises(psycopg.Error, match="Amina"):
                connection.execute(query, ["Amina"])
    log = "".join(file.read_text() for file in folder.glob("log/*"))
    assert "database system is shut down" in log
    assert "Amina" not in log


def test_a_server_that_cannot_start_says_why(folder, tmp_path):
    broken = shutil.copytree(folder, tmp_path / "broken")
    (broken / "data/postgresql.auto.conf").write_text("work_mem = lots\n")
    with pytest.raises(CorridorError, match=r"\A.*contains errors.*\Z"), private_server(broken):
        pass


def test_a_folder_without_a_server_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("CORRIDOR_POSTGRES_BIN", str(tmp_path))
    with pytest.raises(CorridorError, match="no postgres and initdb"), private_server(tmp_path / "postgres"):
        pass


@pytest.mark.parametrize(("version", "cause"), [("99", "version 99, which wrote the data"), ("", "damaged")])
def test_data_needs_binaries_of_its_own_version(tmp_path, monkeypatch, version, cause):
    monkeypatch.setenv("CORRIDOR_POSTGRES_BIN", str(find_binaries(None)))
    (tmp_path / "data").mkdir()
    (tmp_path / "data/PG_VERSION").write_text(version)
    with pytest.raises(CorridorError, match=cause), private_server(tmp_path):
        pass


@pytest.fixture
def conda_home(tmp_path, monkeypatch):
    home = tmp_path / ODD
    home.mkdir(mode=0o700)
    monkeypatch.setenv("XDG_CACHE_HOME", str(home))
    monkeypatch.setenv("CORRIDOR_POSTGRES_BIN", "conda-forge")
    return home


def is_conda_build(url):
    # Time zones are read from a path that the installation wrote into the binaries.
    assert ask(url, "SELECT extract(hour FROM to_timestamp(0) AT TIME ZONE 'Asia/Tokyo')") == 9
    return ask(url, "SELECT version() ~ '^PostgreSQL 18.*conda'")


@pytest.mark.install
def test_conda_forge_is_installed_once_by_many(conda_home, capfd):
    with ExitStack() as stack:
        processes = [stack.enter_context(holder(conda_home / name)) for name in "aabc"]
        assert all(is_conda_build(heard(process)) for process in processes)
    [notice] = capfd.readouterr().err.splitlines()
    assert notice.startswith("Installing PostgreSQL 18")


@pytest.mark.install
async def test_a_killed_installation_is_done_again_even_inside_an_event_loop(conda_home, public):
    with holder(public) as killed:
        wait_for((conda_home / "corridor/postgresql-18/lib").exists)
        os.killpg(killed.pid, signal.SIGKILL)
    with private_server(conda_home / "postgres") as url:
        assert is_conda_build(url)


def test_a_cache_path_too_long_for_conda_is_refused(conda_home, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(conda_home / ODD))
    with pytest.raises(CorridorError, match="set XDG_CACHE_HOME"), private_server(conda_home / "postgres"):
        pass


@pytest.mark.install
def test_a_plain_user_installs_conda_forge(public):
    home = public / ODD
    home.mkdir(mode=0o700)
    variables = {"HOME": str(home), "CORRIDOR_POSTGRES_BIN": "conda-forge"}
    with plain_user_holder(public, home / "postgres", **variables) as process:
        assert is_conda_build(heard(process))
    assert (home / ".cache/corridor/postgresql-18/bin/postgres").exists()
