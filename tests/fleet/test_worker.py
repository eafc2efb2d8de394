"""The worker process, when something that it needs is not there."""

import asyncio
import sys
from contextlib import contextmanager, suppress

import psycopg
import pytest

from corridor.errors import CorridorError
from corridor.shards import ShardDown
from corridor.worker import work
from tests.waiting import until


@contextmanager
def down(shard, database_url):
    name = shard.database.url.database
    with psycopg.connect(database_url, autocommit=True) as admin:
        admin.execute(f"alter database {name} allow_connections false")
        admin.execute(
            "select pg_terminate_backend(pid, 5000) from pg_stat_activity "
            "where datname = %s and usename = current_user",
            [name],
        )
        try:
            yield
        finally:
            admin.execute(f"alter database {name} allow_connections true")


async def delivered(world, payout_id):
    async def outcome():
        with suppress(ShardDown):
            return (await world.payout(payout_id))["outcome"]

    await until(outcome, lambda found: found == "delivered")


@pytest.mark.parametrize("on_temporal", [False, pytest.param(True, marks=pytest.mark.fleet)])
async def test_a_shard_that_is_down_stops_no_other_and_is_picked_up_again(
    sharded, database_url, request, on_temporal
):
    if on_temporal:
        address = request.getfixturevalue("temporal").address
        await sharded.reopen(temporal=sharded.app.settings.temporal.model_copy(update={"address": address}))
    stop, second = asyncio.Event(), sharded.app.shards.all[1]
    waiting = await sharded.create(customer="globex")
    with down(second, database_url):
        working = sharded.start(work(sharded.app, stop=stop, on_temporal=on_temporal))
        await delivered(sharded, await sharded.create())
    await delivered(sharded, waiting)
    with down(second, database_url):
        await delivered(sharded, await sharded.create())
        with pytest.raises(ShardDown):
            await sharded.payout(waiting)
    await delivered(sharded, waiting)
    await delivered(sharded, await sharded.create(customer="globex"))
    with down(second, database_url):
        stop.set()
        await working
    assert len(sharded.deliveries()) == 4


async def test_until_idle_ends_in_an_error_once_the_shards_that_are_up_are_idle(sharded, database_url):
    here, there, held_up = [await sharded.create(customer=name) for name in ("acme", "globex", "acme")]
    waits = "waiting_for = 'shard 1 to be back', wake_at = now() + interval '1 h'"
    await sharded.sql(f"update sagas set {waits} where id = '{held_up}'")
    with down(sharded.app.shards.all[1], database_url), pytest.raises(ShardDown, match=r"^shard 1 cannot"):
        await sharded.work()
    assert (await sharded.payout(here))["outcome"] == "delivered"

    await sharded.app.engine.signal(held_up)
    await sharded.reopen()
    await sharded.work()
    assert {(await sharded.payout(each))["outcome"] for each in (there, held_up)} == {"delivered"}


async def test_temporal_without_its_library_says_what_to_install(world, monkeypatch):
    monkeypatch.setitem(sys.modules, "temporalio", None)
    with pytest.raises(CorridorError, match="with its `temporal` extra"):
        await work(world.app, on_temporal=True)
