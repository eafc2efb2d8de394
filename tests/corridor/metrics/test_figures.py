import asyncio
import os
from datetime import timedelta

import pytest
from sqlalchemy import text
from starlette.responses import Response

from anchors import Unavailable
from corridor.api.serving import serving
from corridor.doctor import examine
from corridor.errors import CorridorError
from corridor.metrics import heartbeats
from corridor.metrics.anchor_health import anchor_health
from corridor.metrics.heartbeats import workers_seen
from corridor.metrics.of_database import read_metrics
from corridor.metrics.serving import watched_worker
from corridor.metrics.standing import standing
from corridor.metrics.volumes import volumes
from corridor.operators.pausing import Pause
from corridor.reconciling.job import reconcile
from corridor.webhooks.actions import CreateEndpoint
from corridor.worker import work
from ledger import UNIT
from tests.corridor.metrics.outages import let_in
from tests.waiting import until


def totals(shown):
    return {(each["route"], each["outcome"]): (each["payouts"], float(each["amount"])) for each in shown}


async def test_volumes_follow_each_payout_to_its_outcome_in_the_period_of_its_creation(world):
    assert (await volumes(world.app))["rows"] == []
    ids = await asyncio.gather(
        world.create(amount="10", key="twice"),
        world.create(amount="10", key="twice"),
        world.create(amount="20"),
        world.create(amount="40", name="Test Refuse"),
        world.create("ngn", amount="80"),
    )
    with pytest.raises(Exception, match="available"):
        await world.create(amount="5000")
    assert totals((await volumes(world.app))["totals"]) == {
        ("mxn", "pending"): (3, 70),
        ("ngn", "pending"): (1, 80),
    }
    await world.sql("update payouts set created_at = now() - interval '5 days' where id = :id", id=ids[2])
    await world.work()

    month, day = await volumes(world.app, days=30), await volumes(world.app, days=1)
    today = {("mxn", "delivered"): (1, 10), ("mxn", "refused"): (1, 40), ("ngn", "delivered"): (1, 80)}
    assert totals(day["totals"]) == today
    assert totals(month["totals"]) == today | {("mxn", "delivered"): (2, 30)}
    assert [(each["span"], len(each["periods"])) for each in (month, day)] == [("day", 30), ("hour", 24)]
    assert month["rows"][0]["at"] == month["periods"][-1] - timedelta(days=5)
    assert month["rows"][0]["fees"] == (await world.payout(ids[2]))["fee"]
    with pytest.raises(CorridorError, match="1 to 3660 days"):
        await volumes(world.app, days=0)


async def test_transactions_never_wait_for_each_other_over_the_rollup(world):
    ids = [await world.create() for _ in range(3)]
    deliver = text("update payouts set outcome = 'delivered' where id = :id")
    async with world.app.database.connect() as first, world.app.database.connect() as second:
        await first.execute(deliver, {"id": ids[0]})
        await second.execute(text("set local lock_timeout = '1ms'"))
        await second.execute(deliver, {"id": ids[1]})
        await second.commit()
        await first.rollback()
    shown = totals((await volumes(world.app))["totals"])
    assert shown == {("mxn", "pending"): (2, 200), ("mxn", "delivered"): (1, 100)}


async def test_standing_says_what_waits_and_whether_customers_are_covered(world):
    failed = await world.pay(name="Test Fail")
    for _ in range(3):
        await world.create()
    await world.decide(Pause(route="ngn"))
    now = await standing(world.app)
    assert (now["queue"]["pending"], now["queue"]["due"], now["queue"]["more"]) == (4, 3, False)
    assert now["oldest_pending"]["age_seconds"] > now["queue"]["age_seconds"] > 0
    assert (now["reviews"]["count"], now["reviews"]["since"]) == (1, failed["updated_at"])
    assert now["stuck"] == now["breaks"] == {"count": 0, "since": None, "age_seconds": 0}
    assert now["channels"] == {"busy": 0, "free": 2}
    assert [each["route"] for each in now["pauses"]] == ["ngn"]
    assert now["reconciliation"] is None
    assert now["follower"]["ledger"] > 0
    (cover,) = now["cover"]
    assert (float(cover["owed"]), float(cover["anchor"]), cover["covered"]) == (5000, 100, True)
    assert cover["treasury"] == await world.stellar.balance(world.treasury, "USDC")
    cut_short = (await standing(world.app, most_counted=2))["queue"]
    assert (cut_short["due"], cut_short["more"]) == (2, True)

    await world.resolve(failed["id"], "write_off")
    run = await reconcile(world.app)
    now = await standing(world.app)
    assert (now["reconciliation"]["run"], now["reviews"]["count"]) == (run["run"], 0)
    assert float(now["cover"][0]["surplus"]) == float(cover["surplus"]) - 100


async def test_the_webhook_backlog_is_what_enabled_endpoints_have_not_taken(world):
    url = await world.cleanup.enter_async_context(serving(Response(status_code=500)))
    await world.decide(CreateEndpoint(url=url, types=["payout.delivered"]))
    await world.create()
    await world.work()
    backlog = (await standing(world.app))["webhooks"]
    assert (backlog["count"], backlog["age_seconds"] > 0) == (1, True)
    await world.sql("update webhook_endpoints set enabled = false")
    assert (await standing(world.app))["webhooks"] == {"count": 0, "since": None, "age_seconds": 0}


async def test_workers_report_themselves_and_their_anchors_until_they_stop_or_die(world, monkeypatch):
    monkeypatch.setattr(heartbeats, "BEAT_SECONDS", 0.02)
    await world.change_anchors(max_outstanding=400 * UNIT)
    name = world.app.settings.routes["mxn"].anchors[0]

    async def health():
        return next(each for each in await anchor_health(world.app) if each["name"] == name)

    async def fail(_):
        raise Unavailable("down")

    assert (await health())["state"] == "unknown"
    await world.pay(name="Test Fail")
    stop = asyncio.Event()
    worker = world.start(work(world.app, stop=stop))
    seen = await until(health, lambda each: each["state"] == "answering")
    assert (seen["failed_at"], seen["answer_seconds"] > 0) == (None, True)
    assert [(float(each["amount"]), each["used"]) for each in seen["outstanding"]] == [(100, 0.25)]
    for failures, state in ((1, "failing"), (4, "paused")):
        for _ in range(failures):
            with pytest.raises(Unavailable):
                await world.app.rails.gate(name).ask(fail)
        await until(health, lambda each, state=state: each["state"] == state and each["failed_at"])

    await world.sql("""
        insert into workers
        select gen_random_uuid(), started_at - ago, seen_at - ago, 1, ago, version, anchors
        from workers, unnest(cast(array['1 min', '2 hours'] as interval[])) ago
    """)
    listed = await until(lambda: workers_seen(world.app), lambda each: len(each) == 2)
    assert [(each["pid"], each["alive"]) for each in listed] == [(1, False), (os.getpid(), True)]
    stop.set()
    await worker
    assert [each["pid"] for each in await workers_seen(world.app)] == [1]
    assert (await health())["state"] == "unknown"


async def test_figures_are_merged_over_shards_and_outlast_one_that_is_down(sharded):
    app = sharded.app
    for customer, amount in (("acme", "10"), ("globex", "20")):
        await sharded.create(customer=customer, amount=amount, name="Test Fail")
    await sharded.work()
    async with watched_worker(app):
        (worker,) = await until(lambda: workers_seen(app), lambda seen: seen and len(seen[0]["shards"]) == 2)
        assert worker["alive"]
        checks = {each.name: each for each in await examine(app.settings)}
    assert [each for each in checks.values() if not each.ok] == []
    assert checks["shard 1: workers"].detail.startswith("1 ")
    now = await standing(app)
    assert (now["reviews"]["count"], now["channels"]["free"], float(now["cover"][0]["owed"])) == (
        2,
        4,
        10_000,
    )
    assert [float(each["cover"][0]["anchor"]) for each in now["shards"]] == [10, 20]
    assert totals((await volumes(app))["totals"]) == {("mxn", "pending"): (2, 30)}
    assert float((await anchor_health(app))[0]["outstanding"][0]["amount"]) == 30

    await let_in(app.database.url, False)
    for figures in (await standing(app), await volumes(app)):
        assert figures["unreachable"] == [0]
    assert totals(figures["totals"]) == {("mxn", "pending"): (1, 20)}
    up = next(each for each in await read_metrics(app) if each.name == "corridor_shard_up")
    assert [each.value for each in up.samples] == [0, 1]
    failed = [each.name for each in await examine(app.settings) if not each.ok]
    assert failed == ["shard 0: database"]
