import asyncio
import threading
from uuid import uuid4

import psycopg
from structlog.testing import capture_logs

import ledger
from corridor.database.connection import connect
from corridor.saga import Saga, StaleLeaseError, Step, commits
from tests.corridor.saga.drivers import postgres_only
from tests.corridor.saga.steps import credit, started
from tests.ledger.books import available, balance, deposit, scalar
from tests.waiting import until


async def stall_and_take_over(database_url, engine_for):
    """The first worker's whole thread freezes inside the step. Returns its status and what it was told."""
    stalled, wake = threading.Event(), threading.Event()

    async def pay(step):
        if not stalled.is_set():
            stalled.set()
            wake.wait()
        # A key for each attempt, or the ledger's own keys would hide a missing fence.
        step.book(deposit(uuid4().hex, 1))

    async def first_worker():
        database = connect(database_url)
        try:
            async with type(second)(database, [saga], None, lease_seconds=0.2) as engine:
                return await engine.run(saga_id)
        finally:
            await database.dispose()

    saga = Saga("test", [Step("pay", pay)])
    second = engine_for(saga)
    saga_id = await started(second, saga)
    with capture_logs() as lines:
        first = asyncio.create_task(asyncio.to_thread(asyncio.run, first_worker()))
        try:
            await asyncio.to_thread(stalled.wait, 60)
            assert await second.run(saga_id) == "completed"
        finally:
            wake.set()
        return await first, [line["error"] for line in lines if "error" in line]


async def test_a_stalled_worker_writes_nothing_and_reports_the_real_status(
    database_url, database, engine_for
):
    assert await stall_and_take_over(database_url, engine_for) == ("completed", [StaleLeaseError.__name__])
    assert await balance(database, available()) == 1


@postgres_only
async def test_without_the_fence_the_same_stall_books_twice(database_url, database, engine_for, monkeypatch):
    monkeypatch.setattr(commits, "_fence", lambda commit, holder: True)
    assert await stall_and_take_over(database_url, engine_for) == ("completed", [])
    assert await balance(database, available()) == 2


@postgres_only
async def test_a_worker_does_not_go_on_from_a_commit_that_the_database_has_lost(database, engine_for):
    runs = []

    async def step_on(step):
        runs.append(dict(step.state))
        await step.checkpoint(seen=True)
        if len(runs) == 1:  # As after a failover to a standby that was one commit behind.
            await scalar(database, "delete from saga_steps")
            await scalar(database, "update sagas set commit_number = commit_number - 1, wake_at = now()")

    saga = Saga("test", [Step("a", step_on)])
    engine = engine_for(saga)
    saga_id = await started(engine, saga)
    assert [await engine.run(saga_id), await engine.run(saga_id)] == ["running", "completed"]
    assert runs == [{}, {}]


async def test_a_process_that_freezes_in_the_middle_of_a_reply_is_evicted(database, database_url, engine_for):
    saga = Saga("test", [Step("credit", credit)])
    engine = engine_for(saga)
    await started(engine, saga)
    with psycopg.connect(database_url, autocommit=True, application_name="corridor") as frozen:
        # Locks the saga, and never reads an answer that is larger than the socket's buffer.
        frozen.pgconn.send_query(b"update sagas set attempts = 0 returning repeat('x', 20000000)")
        await until(
            lambda: scalar(database, "select 1 from pg_stat_activity where wait_event = 'ClientWrite'")
        )
        await engine.work_until_idle()
        frozen.close()
    assert await balance(database, available()) == 1


async def test_a_live_worker_keeps_its_lease_through_a_long_step(database, engine_for):
    async def slow(step):
        first_expiry = await scalar(database, "select wake_at from sagas")
        await until(lambda: scalar(database, "select wake_at from sagas"), lambda now: now > first_expiry)

    saga = Saga("test", [Step("slow", slow)])
    engine = engine_for(saga, lease_seconds=0.4)
    assert await engine.run(await started(engine, saga)) == "completed"


async def test_a_process_that_freezes_in_a_transaction_loses_its_locks(database, engine_for):
    saga = Saga("test", [Step("credit", credit)])
    engine = engine_for(saga)
    async with database.connect() as frozen:
        await ledger.post(frozen, [deposit("never committed", 100)])
        assert await engine.run(await started(engine, saga)) == "completed"
        await frozen.invalidate()
    assert await balance(database, available()) == 1
