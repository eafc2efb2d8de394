import asyncio
from functools import partial
from uuid import uuid4

import psycopg
import pytest
from sqlalchemy.exc import OperationalError

import ledger
from corridor.saga import Saga, SagaExists, Step, Worker
from corridor.saga.commits import Committer
from ledger.batching import Write
from tests.corridor.saga.drivers import postgres_only
from tests.corridor.saga.steps import credit, nothing, started
from tests.ledger.books import available, balance, deposit, reserve, scalar

pytestmark = postgres_only


async def test_waiting_commits_share_a_transaction(engine_for, database):
    saga = Saga("test", [Step("a", credit, at_start=True), Step("b", credit)])
    engine = engine_for(saga)
    await asyncio.gather(*(started(engine, saga) for _ in range(200)))
    await Worker(engine).run(until_idle=True)
    assert await balance(database, available()) == 400
    assert await scalar(database, "select count(distinct xmin::text) from ledger_entries") == 2


async def test_a_refusal_a_stale_lease_and_a_broken_write_fail_no_neighbour(engine_for, database):
    inputs = ["good"] * 8 + ["refused", "stale", "broken"]
    together = asyncio.Barrier(len(inputs))

    async def act(step):
        step.book(reserve(step.key, 1, "nobody") if step.input == "refused" else deposit(step.key, 1))
        if step.input == "broken":
            step.write(Write("select 1 / (jsonb_array_length(%s) * 0)", {}))
        if step.input == "stale":
            await scalar(database, f"update sagas set token = gen_random_uuid() where id = '{step.saga_id}'")
        await together.wait()

    saga = Saga("test", [Step("act", act, retries=0)])
    engine = engine_for(saga)
    ids = [await started(engine, saga, each) for each in inputs]
    assert await asyncio.gather(*map(engine.run, ids)) == ["completed"] * 8 + [
        "aborted",
        "running",
        "aborted",
    ]
    assert await balance(database, available()) == 8


async def test_a_commit_whose_reply_was_lost_is_recognised_and_not_repeated(
    engine_for, database, monkeypatch
):
    transact, calls = Committer._transact, []

    async def lose_every_first_reply(self, batch):
        results = await transact(self, batch)
        calls.append(batch)
        if len(calls) % 2:
            raise OperationalError("commit", None, psycopg.OperationalError("connection lost"))
        return results

    async def emit(step):
        step.emit("once", {})  # Unlike an entry, an event has no key to save it.

    monkeypatch.setattr(Committer, "_transact", lose_every_first_reply)
    saga = Saga("test", [Step("a", emit, at_start=True), Step("b", emit), Step("c", emit)])
    engine = engine_for(saga)
    assert await engine.run(await started(engine, saga)) == "completed"
    assert (len(calls), await scalar(database, "select count(*) from events")) == (6, 3)


async def test_no_refusal_is_reported_while_an_unanswered_statement_may_yet_arrive(
    engine_for, database, monkeypatch
):
    send, on_its_way = Committer._all_at_once, []

    async def delay_the_first(self, batch):
        if on_its_way:
            return await send(self, batch)
        on_its_way.append(partial(send, self, batch))
        raise OperationalError("select", None, psycopg.OperationalError("connection lost"))

    async def take(step):
        step.book(reserve(step.key, 1))

    monkeypatch.setattr(Committer, "_all_at_once", delay_the_first)
    saga = Saga("test", [Step("take", take, at_start=True)])
    with pytest.raises(OperationalError):  # And not InsufficientFunds, for it is about to pass.
        await started(engine_for(saga), saga)
    async with database.begin() as connection:
        await ledger.post(connection, [deposit("late", 1)])
    assert await on_its_way[0]()


async def test_a_saga_outlives_its_connections(engine_for, database_url, database):
    async def cut(step):
        async with await psycopg.AsyncConnection.connect(database_url, autocommit=True) as other:
            await other.execute(
                "select pg_terminate_backend(pid, 5000) from pg_stat_activity where pid <> pg_backend_pid() "
                "and datname = current_database() and usename = current_user"
            )
        await credit(step)

    saga = Saga("test", [Step("cut", cut)])
    engine = engine_for(saga)
    assert await engine.run(await started(engine, saga)) == "completed"
    assert await balance(database, available()) == 1


async def test_one_id_started_many_times_at_once_is_one_saga(engine_for, database):
    saga, saga_id = Saga("test", [Step("a", credit, at_start=True), Step("b", nothing)]), uuid4()
    engines = [engine_for(saga) for _ in range(4)] * 3
    results = await asyncio.gather(*(each.start(saga, saga_id) for each in engines), return_exceptions=True)
    assert sorted(isinstance(each, SagaExists) for each in results) == [False] + [True] * 11
    assert results.count(None) == 1
    assert await balance(database, available()) == 1
