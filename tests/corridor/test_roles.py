import asyncio
import re
import sys
from pathlib import Path
from uuid import uuid4

import psycopg
import pytest
from pydantic import SecretStr
from sqlalchemy import make_url
from starlette.responses import Response

from corridor.api.serving import serving
from corridor.console.sessions import open_session
from corridor.doctor import _role, examine
from corridor.errors import CorridorError, NotAllowed
from corridor.metrics.standing import standing
from corridor.operators.people import Credentials, hash_password, sign_in
from corridor.operators.users import AddUser
from corridor.reconciling.job import reconcile
from corridor.roles import grant
from corridor.settings import PUBLIC_NETWORK
from corridor.setup import open_new_or_old
from corridor.webhooks.actions import CreateEndpoint
from tests.api import serve
from tests.corridor.batches.files import CLABE, file_of, line

FORBIDDEN = [
    "alter table ledger_entries disable trigger all",
    "alter table audit_log disable trigger append_only",
    "drop trigger derive_postings on ledger_entries",
    "set session_replication_role = replica",
    "set role corridor",
    "create or replace function ledger_refuse_change() returns trigger language plpgsql as 'begin end'",
    "update ledger_entries set kind = 'other'",
    "insert into ledger_postings values (now(), 1, 1, 1, 1)",
    "update ledger_postings set amount = 1",
    "update audit_log set reason = 'other'",
    "insert into saga_transitions values ('completed', 'running')",
    "update saga_transitions set to_status = 'running'",
    "update ledger_accounts set balance = 0",
    "insert into ledger_accounts (kind, owner, asset) values ('available', 'x', 'XLM')",
    "update installation set second_person = false",
    "select setval(pg_get_serial_sequence('ledger_entries', 'id'), 1)",
    "create temporary table ledger_seals (closed_at timestamptz)",
    "create table pg_temp.installation (second_person boolean)",
    "create table own (id integer)",
    "create schema authorization current_user",
    "create function pg_temp.own() returns trigger language plpgsql as 'begin end'",
    "create trigger own after insert on pauses execute function ledger_derive_postings()",
    *(
        f"{how} {table}"
        for how in ("delete from", "truncate")
        for table in (
            *("ledger_entries", "ledger_postings", "ledger_seals", "ledger_accounts", "audit_log"),
            *("saga_transitions", "installation", "payouts", "movements", "envelopes"),
        )
    ),
]


def as_role(url, name):
    return make_url(url).set(username=name).render_as_string()


@pytest.fixture
def admin(database_url):
    with psycopg.connect(as_role(database_url, "postgres"), autocommit=True) as connection:
        yield connection


@pytest.fixture
def role(admin):
    name = f'App"%s":{uuid4().hex}'  # A name that needs quoting.
    admin.execute(psycopg.sql.SQL("create role {} login").format(psycopg.sql.Identifier(name)))
    return name


async def become(world, role, database_url):
    await grant(world.app, role)
    await world.reopen(database_url=SecretStr(as_role(database_url, role)))
    assert await world.sql("select current_user") == [(role,)]


async def test_the_role_runs_everything(world, role, database_url):
    await become(world, role, database_url)
    await world.customer("globex", "500")
    await world.decide(CreateEndpoint(url=await world.cleanup.enter_async_context(serving(Response()))))
    ids = [
        await world.create(customer="globex"),
        await world.create("ngn"),
        await world.create("ngn", name="Test Refuse"),
        await world.create(name="Test Refund"),
    ]
    await world.work()
    await world.resolve_once_refunded(ids[-1])
    outcomes = [(await world.payout(each))["outcome"] for each in ids]
    assert outcomes == ["delivered", "delivered", "refused", "refunded"]
    assert [(await reconcile(world.app, full=full))["breaks"] for full in (False, True)] == [[], []]
    await world.assert_books_are_true()

    api = await serve(world)
    batch = (await api.post("/v1/batches", data=file_of(line("a"), line("b")))).ok["id"]
    assert (await api.post(f"/v1/batches/{batch}/confirm", once="go")).ok["status"] == "paying"
    body = {"customer": "acme", "route": "mxn", "amount": "5", "recipient": {"name": "Ana", "account": CLABE}}
    assert (await api.post("/v1/payouts", body, once="one")).status == 201
    await world.work()
    assert len(await api.everything("/v1/payouts", customer="acme", outcome="delivered")) == 4
    assert await world.sql("select distinct status from webhook_deliveries") == [("delivered",)]
    assert b'corridor_shard_up{shard="0"} 1.0' in (await api.get("/metrics")).body
    cookie = {"Cookie": "=".join(await open_session(world.app, None))}
    for page in ("/", f"/payouts/{ids[-1]}"):
        assert (await api.call("GET", page, headers=cookie, allow_redirects=False)).status == 200
    checks = {each.name: each for each in await examine(world.app.settings)}
    assert [each for each in checks.values() if not each.ok] == []
    assert checks["role"].detail.endswith("has only what it needs")


async def test_the_role_is_granted_on_every_shard_and_transfers_between_them(sharded, role):
    await sharded.reopen(second_person=True)
    await grant(sharded.app, role)
    first, second = (SecretStr(as_role(each.database.url, role)) for each in sharded.app.shards.all)
    shard = sharded.app.settings.shards[1].model_copy(update={"database_url": second})
    await sharded.reopen(database_url=first, shards={1: shard})
    async with open_new_or_old(sharded.app.settings):  # As `corridor init` does when it is run again.
        pass
    api = await serve(sharded)
    body = {"from": "acme", "to": "globex", "amount": "40"}
    assert (await api.post("/v1/transfers", body, once="one")).status == 201
    await sharded.work()
    assert [float((await sharded.funds(each))[0]) for each in ("acme", "globex")] == [4960, 5040]
    covers = [each["cover"][0] for each in (await standing(sharded.app))["shards"]]
    assert [(float(each["owed"]), float(each["surplus"])) for each in covers] == [
        (4960, float(covers[1]["surplus"])),
        (5040, float(covers[0]["surplus"])),
    ]


async def test_the_role_cannot_get_round_the_guards(world, role, database_url):
    await world.sql("grant all on all tables in schema public to " + quoted(role).replace(":", r"\:"))
    await grant(world.app, role)
    allowed = []
    with psycopg.connect(as_role(database_url, role), autocommit=True) as connection:
        for sql in FORBIDDEN:
            try:
                connection.execute(sql)
                allowed.append(sql)
            except psycopg.errors.InsufficientPrivilege:
                pass
        with pytest.raises(psycopg.errors.CheckViolation, match="is refused"):
            connection.execute("update ledger_seals set hash = ''")
    assert allowed == []


def quoted(name):
    return psycopg.sql.Identifier(name).as_string()


async def test_a_role_with_other_powers_is_refused_and_the_doctor_names_them(
    world, admin, role, database_url
):
    async def on_the_public_network():
        settings = world.app.settings
        world.app.settings = settings.model_copy(update={"network_passphrase": PUBLIC_NETWORK})
        try:
            return await _role(world.app)
        finally:
            world.app.settings = settings

    with pytest.raises(CorridorError, match="corridor owns Corridor's tables, so it could get round"):
        await on_the_public_network()
    admin.execute(f"grant pg_write_all_data to {quoted(role)}")
    for name, cause in {
        "nobody": "there is no role",
        "postgres": "is a superuser",
        "corridor": "owns Corridor's tables",
        role: "has delete on",
    }.items():
        with pytest.raises(CorridorError, match=cause):
            await grant(world.app, name)
    admin.execute(f"revoke pg_write_all_data from {quoted(role)}")

    owner = world.app
    await become(world, role, database_url)
    assert "only what it needs" in await on_the_public_network()
    with pytest.raises(CorridorError, match="only the owner"):
        await grant(world.app, role)

    with psycopg.connect(database_url, autocommit=True) as connection:  # As an upgrade would.
        connection.execute("create table notes (id integer)")
        connection.execute("create table history (id integer)")
        connection.execute(
            "create trigger t before update or delete on history execute function refuse_change()"
        )
    with pytest.raises(CorridorError, match="lacks insert on history: run `corridor grant`"):
        await _role(world.app)
    granted = await grant(owner, role)
    assert granted["history"] == ["insert", "select"]
    assert granted["notes"] == ["delete", "insert", "select", "update"]


async def test_the_runbook_ends_a_lockout(world):
    runbook = (Path(__file__).parents[2] / "docs/runbook.md").read_text()
    section = runbook.partition("## Fewer than two people can sign in")[2]
    program, sql = re.search(r'python -c "(.*?)"\n.*?```sql\n(.*?)```', section, re.DOTALL).groups()
    await world.decide(AddUser(name="ana", password_hash=hash_password("a forgotten password")))
    await world.sql("update users set disabled_at = now()")
    again = Credentials("ana", "a password to remember")
    with pytest.raises(NotAllowed):
        await sign_in(world.app.database, again)

    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    hashing = await asyncio.create_subprocess_exec(
        sys.executable, "-c", program, start_new_session=True, **pipes
    )
    hashed, _ = await hashing.communicate(f"{again.password}\n".encode())
    await world.sql(sql.replace("HASH", hashed.decode().strip()).replace("NAME", "ana"))
    assert await sign_in(world.app.database, again) == "ana"


async def test_the_role_is_told_who_can_turn_the_two_person_rule_on(world, role, database_url):
    await become(world, role, database_url)
    with pytest.raises(CorridorError, match="only the database's owner"):
        await world.reopen(second_person=True)
    await world.reopen(second_person=True, database_url=SecretStr(database_url))
    await become(world, role, database_url)
