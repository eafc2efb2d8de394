import asyncio
import signal
from uuid import uuid4

import pytest

from corridor.database import schema
from corridor.database.connection import connect
from corridor.saga import Engine, Saga, Step
from ledger import LedgerError
from reconciliation import runs
from tests.fleet.servers import Cable, primary_and_standby
from tests.ledger.books import scalar
from tests.waiting import until
from tests.world import cli, finish, spawn

pytestmark = pytest.mark.fleet

WAITING = "select pid from pg_stat_activity where wait_event = 'SyncRep'"


@pytest.fixture
def servers(tmp_path):
    with primary_and_standby(tmp_path) as both:
        yield both


@pytest.fixture
async def cable(servers):
    async with Cable(servers[0].port).plugged_in() as cable:
        yield cable


@pytest.fixture
async def database_url(servers, cable):
    url = f"postgresql://corridor@127.0.0.1:{cable.port},127.0.0.1:{servers[1].port}/corridor"
    database = connect(url)
    await schema.migrate(database)
    await database.dispose()
    return url


@pytest.mark.parametrize("vanishes", [False, True], ids=["killed", "vanishes"])
async def test_workers_carry_on_at_the_standby_and_pay_everybody_once(world, servers, cable, vanishes):
    primary, standby = servers
    workers = [await spawn("worker", lease_seconds=3, envelope_seconds=4) for _ in range(2)]
    ends = [world.start(finish(each)) for each in workers]
    ids = await asyncio.gather(*(world.create(route, "10") for route in ["mxn", "ngn"] * 15))
    await until(lambda: world.sql("select from payouts where outcome = 'delivered' offset 3"))
    await world.app.database.dispose()  # Only the workers are to be taken by surprise.

    if vanishes:
        cable.cut()
    primary.kill()
    standby.sql("select pg_promote()")
    assert standby.sql("select id from sagas where status = 'running'")

    await until(lambda: world.sql("select from stellar_history where quiet_until is not null"))
    await until(lambda: world.sql("select count(*) from sagas where status = 'running'"), [(0,)].__eq__)
    for each in workers:
        each.send_signal(signal.SIGTERM)
    assert [(await each).status for each in ends] == [0, 0]
    assert {(await world.payout(each))["outcome"] for each in ids} == {"delivered"}
    assert (len(world.deliveries("mxn")), len(world.deliveries("ngn")), len(await world.sent())) == (
        15,
        15,
        30,
    )
    assert (await cli("reconcile", "--json")).json["breaks"] == []
    await world.assert_books_are_true()


@pytest.mark.parametrize("interrupt", ["pg_cancel_backend", "pg_terminate_backend"])
async def test_nothing_is_done_on_a_commit_that_only_the_primary_has(database, servers, interrupt):
    primary, standby = servers
    inside, go_on, acted = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def sign_then_send(step):
        inside.set()
        await go_on.wait()
        await step.checkpoint(signed=True)
        acted.set()

    async def waiting_or_acted():
        return acted.is_set() or await scalar(database, WAITING)

    saga, saga_id = Saga("test", [Step("a", sign_then_send)]), uuid4()
    async with Engine(database, [saga], None, lease_seconds=3600) as engine:
        await engine.start(saga, saga_id)
        running = asyncio.create_task(engine.run(saga_id))
        await inside.wait()
        with standby.deaf():
            go_on.set()
            primary.sql(f"select {interrupt}({await until(waiting_or_acted)})")
            await until(lambda: scalar(database, "select state ? 'signed' from saga_steps"))
            await until(waiting_or_acted)
            assert not acted.is_set()
        assert await running == "completed"


async def test_a_repeat_is_not_told_of_a_payout_that_only_the_primary_has(world, servers):
    primary, standby = servers

    async def waiting_or_answered():
        return repeat.done() or primary.sql(WAITING)

    with standby.deaf():
        repeat = first = world.start(world.create(key="once"))
        ((waiting,),) = await until(waiting_or_answered)
        first.cancel()
        await asyncio.wait([first])
        await world.app.engine.__aexit__()  # Its process gives up, or it would ask again by itself.
        primary.sql(f"select pg_terminate_backend({waiting}, 5000)")
        assert primary.sql("select key from payouts") == [("once",)]
        repeat = world.start(world.create(key="once"))
        await until(waiting_or_answered)
        assert not repeat.done()
    assert await world.sql("select id::text from payouts") == [(await repeat,)]


async def test_a_reconciliation_that_has_lost_its_lock_stops(database, servers):
    with pytest.raises(LedgerError, match="run it again"):
        async with runs.running(database, full=False):
            servers[0].kill()
            await asyncio.Event().wait()
