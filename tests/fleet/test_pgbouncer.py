import asyncio
import signal

import psycopg
import pytest
from sqlalchemy import text

from corridor.database.connection import connect, snapshot
from corridor.saga import Engine, Saga, Step, Worker
from reconciliation import runs
from tests.corridor.saga.steps import credit, started
from tests.fleet.payouts import assert_ended_well, create_some
from tests.fleet.programs import pgbouncer
from tests.ledger.books import available, balance, scalar
from tests.waiting import until
from tests.world import cli, finish, spawn

pytestmark = pytest.mark.fleet

GUARDS = {
    "idle_in_transaction_session_timeout": "5s",
    "synchronous_commit": "on",
    "transaction_isolation": "read committed",
    "enable_seqscan": "off",
    "timezone": "UTC",
}
READ_GUARDS = f"select array[{', '.join(f'current_setting({name!r})' for name in GUARDS)}]"


@pytest.fixture
def direct_url(new_database):
    with new_database() as url:
        yield url


@pytest.fixture
def database_url(direct_url, tmp_path):
    # Few connections, taken in turn, so that one transaction seldom runs where the last did.
    with pgbouncer(tmp_path, direct_url, default_pool_size=4, server_round_robin=1) as url:
        yield url


async def test_payouts_are_made_and_reconciled_through_it(world):
    worker = await spawn("worker")
    ended = world.start(finish(worker))
    ids = await create_some(world)
    for each in ids:
        await world.app.engine.at_rest(each)
    worker.send_signal(signal.SIGTERM)
    assert (await ended).status == 0
    await assert_ended_well(world, ids)


@pytest.mark.parametrize("mode", ["transaction", "session"])
async def test_a_database_is_migrated_through_it(new_database, tmp_path, mode):
    with new_database("template0") as empty, pgbouncer(tmp_path, empty, pool_mode=mode) as url:
        ran = await asyncio.gather(*(cli("migrate", "--json", database_url=url, home=tmp_path) for _ in "ab"))
    assert {each.json["from"] for each in ran} == {None, ran[0].json["to"]}


async def test_the_guards_hold_whatever_others_have_set_and_nothing_is_left_behind(direct_url, tmp_path):
    with (
        pgbouncer(tmp_path, direct_url, default_pool_size=1) as url,
        psycopg.connect(url, autocommit=True, prepare_threshold=None) as neighbour,
    ):
        neighbour.execute("set synchronous_commit = off; set default_transaction_isolation = serializable")
        neighbour.execute("set timezone = 'Asia/Tokyo'")
        before = neighbour.execute(READ_GUARDS).fetchall()
        database, wanted = connect(url), list(GUARDS.values())
        for each in [database, database.execution_options(isolation_level="AUTOCOMMIT")] * 6:
            assert await scalar(each, READ_GUARDS) == wanted
        async with database.connect() as connection, connection.stream(text(READ_GUARDS)) as rows:
            assert await rows.scalars().all() == [wanted]
        async with snapshot(database) as connection:
            assert await connection.scalar(text("show transaction_isolation")) == "repeatable read"
        async with Engine(database, [saga := Saga("test", [Step("a", credit)])], None) as engine:
            worker = Worker(engine, poll_seconds=3600)
            working = asyncio.create_task(worker.run())
            for _ in range(2):
                assert (await engine.at_rest(await started(engine, saga))).status == "completed"
            worker.stop()
            await working
        await database.dispose()
        assert neighbour.execute(READ_GUARDS).fetchall() == before
        left = "select name from pg_prepared_statements union select pg_listening_channels()"
        assert neighbour.execute(left).fetchall() == []


async def test_a_process_that_freezes_loses_its_locks_and_no_sooner_than_it_should(database, database_url):
    saga = Saga("test", [Step("credit", credit)])
    async with Engine(database, [saga], None) as engine:
        saga_ids = [await started(engine, saga) for _ in range(2)]
        lock = "update sagas set attempts = 0 where id = '{}' returning ".format
        async with database.connect() as idle:
            await idle.execute(text(lock(saga_ids[0]) + "1"))
            with psycopg.connect(database_url, autocommit=True, application_name="corridor") as deaf:
                deaf.pgconn.send_query((lock(saga_ids[1]) + "repeat('x', 50000000)").encode())
                stuck = "select pid from pg_stat_activity where wait_event = 'ClientWrite'"
                await until(lambda: scalar(database, stuck))
                await engine.claims.evict_frozen()
                assert (
                    await scalar(database, "select count(*) from pg_locks where locktype = 'transactionid'")
                    >= 2
                )
                await Worker(engine).run(until_idle=True)
                deaf.close()
            await idle.invalidate()
    assert await balance(database, available()) == 2


async def test_one_reconciliation_runs_at_a_time(database):
    for _ in range(3):
        async with runs.running(database, full=False):
            for _ in range(5):
                with pytest.raises(runs.AlreadyRunning):
                    async with runs.running(database, full=False):
                        pass


async def test_a_pooler_in_statement_mode_is_refused(direct_url, tmp_path):
    with pgbouncer(tmp_path, direct_url, pool_mode="statement") as url:
        ran = await cli("migrate", database_url=url, home=tmp_path)
    assert ran.status == 1
    assert "statement pooling mode" in ran.err
