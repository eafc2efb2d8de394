"""The `corridor` command, each time in a process of its own."""

import asyncio
import json
import socket

import pytest

from tests.processes import running_in
from tests.waiting import until
from tests.world import cli, finish, spawn, statuses

CLABE = "723123456682660854"


def payout_create(key="k", amount="100", route="mxn", name="Private Person", account=CLABE):
    options = {
        "customer": "acme",
        "route": route,
        "amount": amount,
        "key": key,
        "name": name,
        "account": account,
    }
    return ["payout", "create", *(f"--{name}={value}" for name, value in options.items())]


def assert_refused(ran, cause):
    assert (ran.status, ran.out, len(ran.err.splitlines())) == (1, "", 1), ran.err
    assert cause in ran.err


@pytest.fixture
def closed_port():
    with socket.socket() as held:  # Bound and not listening, so it is ours and refuses connections.
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


async def start_sandbox():
    process = await spawn("sandbox", "--ledger-seconds", "0.05", "--channels", "2", "--json")
    line = await process.stdout.readline()
    assert line, (await finish(process)).err
    return process, json.loads(line)


async def test_a_home_from_nothing_to_a_payout_across_a_restart(tmp_path, monkeypatch):
    home = tmp_path / "home"
    monkeypatch.setenv("CORRIDOR_HOME", str(home))
    assert_refused(await cli("payout", "list"), "run `corridor sandbox`")
    assert not home.exists()

    sandbox, first = await start_sandbox()
    try:
        assert (await cli("customer", "create", "acme", "--json")).json["name"] == "acme"
        (funded,) = (await cli("customer", "fund", "acme", "500", "--json")).json["balances"]
        assert (funded["asset"], funded["available"], funded["hold"]) == ("USDC", "500.0000000", "0.0000000")
        created = (await cli(*payout_create(), "--json")).json
        assert (created["status"], statuses(created)) == ("running", ["completed", "pending"])
    finally:
        sandbox.terminate()
        assert (await finish(sandbox)).status == 0
    assert (home / "secrets.toml").stat().st_mode & 0o077 == 0

    with socket.create_server(("127.0.0.1", int(first["horizon_url"].rpartition(":")[2]))):
        sandbox, second = await start_sandbox()
    try:
        assert (second["treasury"], second["horizon_url"] != first["horizon_url"]) == (
            first["treasury"],
            True,
        )
        assert (await cli("worker", "--until-idle")).status == 0
    finally:
        sandbox.terminate()
        await finish(sandbox)
    assert (await cli("payout", "show", created["id"], "--json")).json["outcome"] == "delivered"
    assert not (home / "postgres" / "data" / "postmaster.pid").exists()


async def test_payouts_and_books_can_be_read(world):
    paid, refused = await world.pay(key="[bold]paid"), await world.pay(name="Test Refuse")
    listed, compensated, shown, table, trial, statement, past, verified = await asyncio.gather(
        cli("payout", "list", "--json"),
        cli("payout", "list", "--status", "compensated", "--limit", "5", "--json"),
        cli("payout", "show", paid["id"]),
        cli("payout", "list"),
        cli("ledger", "trial-balance", "--json"),
        cli(
            "ledger", "statement", "acme", "--json", "--from", refused["entries"][0]["booked_at"].isoformat()
        ),
        cli("customer", "show", "acme", "--json", "--as-of", paid["entries"][0]["booked_at"].isoformat()),
        cli("ledger", "verify", "--json"),
    )
    assert [each["id"] for each in listed.json] == [refused["id"], paid["id"]]
    assert [statuses(each) for each in compensated.json] == [["compensated", "failed"]]
    assert paid["transactions"][0]["hash"] in shown.out
    assert "[bold]paid" in table.out
    usdc = {
        each["account"]: (each["debit"], each["credit"])
        for each in trial.json["accounts"]
        if each["asset"] == "USDC"
    }
    zero = "0.0000000"
    assert usdc == {
        "treasury": ("4900.0000000", zero),
        "available:acme": (zero, "4899.7500000"),
        "fees": (zero, "0.2500000"),
    }
    assert [each["debit"] == each["credit"] for each in trial.json["totals"]] == [True, True]
    assert [each["amount"] for each in statement.json["lines"]] == ["-100.2500000", "100.2500000"]
    assert statement.json["opening"] == statement.json["closing"] == "4899.7500000"
    assert past.json["balances"][0]["hold"] == "100.2500000"
    assert verified.json == {"ok": True, "findings": []}

    await world.sql("alter table ledger_accounts disable trigger user")
    await world.sql("update ledger_accounts set balance = 0 where kind = 'fees'")
    tampered = await cli("ledger", "verify")
    assert (tampered.status, "the balance of fees in USDC" in tampered.out) == (1, True)


async def test_bad_input_gets_one_line_and_changes_nothing(world, closed_port):
    await world.create(key="used")
    everything = (
        "select (select array_agg(s::text) from sagas s), (select array_agg(a::text) from ledger_accounts a)"
    )
    before, nowhere = await world.sql(everything), f"127.0.0.1:{closed_port}"
    refusals = {
        "more than 7 decimal places": cli(*payout_create(amount="1.00000001")),
        "insufficient funds": cli(*payout_create(amount="99999"), "--json"),
        "no route 'usd'": cli(*payout_create(route="usd")),
        "check digit": cli(*payout_create(account=CLABE[:-1] + "0")),
        "already used for a different payout": cli(*payout_create(key="used", amount="5")),
        "is not a payout id": cli("payout", "show", "'; drop table sagas"),
        "already a customer": cli("customer", "create", "acme"),
        "no customer 'x'": cli("ledger", "statement", "x"),
        "database cannot be reached": cli(
            *payout_create(), database_url=f"postgresql://u:hunter2@{nowhere}/d"
        ),
        "not of the form postgresql://": cli("migrate", database_url="hunter2"),
        f"Horizon at http://{nowhere} cannot be reached": cli(
            "worker", "--until-idle", horizon_url=f"http://{nowhere}/hunter2"
        ),
        "cannot be reached": cli("customer", "fund", "acme", "1", horizon_url=f"http://{nowhere}"),
        "another hash_key": cli(*payout_create(), hash_key="hunter2" * 5),
        "treasury_secret is not a Stellar secret key": cli("worker", treasury_secret="Shunter2"),
    }
    for cause, ran in zip(refusals, await asyncio.gather(*refusals.values()), strict=True):
        assert_refused(ran, cause)
        assert "hunter2" not in ran.err
    with (world.app.settings.home / "corridor.toml").open("a") as file:
        file.write("[routes")
    assert_refused(await cli(*payout_create()), "corridor.toml is not valid TOML")
    assert await world.sql(everything) == before


async def test_wrong_usage_exits_with_2():
    for ran in await asyncio.gather(
        cli("payout", "create"), cli("payout", "list", "--status", "x"), cli("nothing")
    ):
        assert (ran.status, "Traceback" in ran.err) == (2, False)


async def test_a_schema_that_is_not_ours_is_refused_with_the_command_to_run(world, new_database):
    with new_database(template="template0") as url:
        assert_refused(await cli("worker", database_url=url), "run `corridor migrate`")
        assert (await cli("migrate", "--json", database_url=url)).json == {"from": None, "to": "0001"}
        assert (await cli("payout", "list", "--json", database_url=url)).json == []
    await world.sql("update corridor_version set version_num = '9999'")
    assert_refused(await cli("ledger", "verify"), "has schema '9999', and this Corridor needs '0001'")
    assert_refused(await cli("migrate"), "from a newer Corridor")


async def test_the_sandbox_keeps_out_of_a_home_for_another_network(tmp_path):
    (tmp_path / "corridor.toml").write_text('network_passphrase = "Another"')
    assert_refused(await cli("sandbox", home=tmp_path), "set up for another network")
    assert [each.name for each in tmp_path.iterdir()] == ["corridor.toml"]


async def test_sigterm_drains_a_worker_and_its_log_keeps_secrets(world):
    world.sandbox.pause()
    ids = [await world.create(name="Private Person") for _ in range(5)]
    worker = await spawn("worker", "--json", log_level="debug", lease_seconds=3600)
    await until(lambda: world.sql("select count(*) from envelopes"), [(2,)].__eq__)
    worker.terminate()
    early = ""
    while "draining" not in early:
        early += (await worker.stderr.readline()).decode()
    world.sandbox.resume()
    ran = await finish(worker)
    assert ran.json == {"stopped": "drained"}
    assert await world.sql("select count(*) from sagas where leased") == [(0,)]
    assert len(await world.sent()) == 2

    lines = [json.loads(line) for line in (early + ran.err).splitlines()]
    about_payouts = [
        line for line in lines if line["event"] not in ("worker started", "draining", "worker stopped")
    ]
    assert {(line["payout_id"], line["step"]) for line in about_payouts} == {
        (each, "partner.payout") for each in ids
    }
    for secret in ("Private", CLABE, world.treasury_key.secret):
        assert secret not in str(lines)
    await world.work()
    assert len(world.deliveries()) == 5


async def test_the_demo_stays_out_of_the_users_home_and_leaves_nothing_behind(
    tmp_path, monkeypatch, closed_port
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    ran = await cli(
        "demo",
        "--json",
        home=tmp_path / "home",
        database_url=f"postgresql://127.0.0.1:{closed_port}/production",
    )
    payouts = ran.json["payouts"]
    assert [each["status"] for each in payouts] == ["completed"] * 2 + ["compensated"] * 2 + ["manual_review"]
    assert [len(each["transactions"]) for each in payouts] == [1, 1, 0, 2, 1]
    assert [each["before"] == each["after"] for each in payouts] == [False, False, True, True, False]
    assert list(tmp_path.iterdir()) == []
    assert running_in(tmp_path) == []
