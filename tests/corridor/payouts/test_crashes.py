"""A crash just before, and just after, each commit and each outside call that a payout makes."""

import asyncio

import pytest

from anchors.transport import Transport
from bridge.far_side import FarSide
from bridge.follower import Follower
from bridge.horizon import Horizon
from corridor.saga.lease import Lease

# Horizon's other reads are made by the follower, for all payouts at once.
OUTSIDE_CALLS = [
    (Transport, "send"),
    (Horizon, "submit"),
    (Follower, "catch_up"),
    (Follower, "past"),
    (FarSide, "fund"),
    (FarSide, "look_up"),
    (FarSide, "tombstone"),
]


class Crasher:
    """Kills the task that drives a saga at the nth of the points that it passes. It cleans nothing up."""

    def __init__(self, monkeypatch, points, after):
        self.countdown, self.passed, self.crashed = 0, set(), asyncio.Event()
        self.victim = None
        for owner, name in points:
            monkeypatch.setattr(owner, name, self._around(getattr(owner, name), name, after))

    def _around(self, call, name, after):
        async def crashing(*arguments, **options):
            if asyncio.current_task() is not self.victim:
                return await call(*arguments, **options)
            self.countdown -= 1
            if self.countdown != 0:
                return await call(*arguments, **options)
            self.passed.add(name)
            try:
                if after:
                    await call(*arguments, **options)
            finally:
                self.crashed.set()
                await asyncio.Event().wait()

        return crashing

    async def drive(self, world, payout_id, point):
        """Whether the payout had that many points."""
        self.countdown, engine = point, world.app.engine
        self.crashed.clear()

        async def like_a_worker():
            while (await engine.view(payout_id)).status in ("running", "compensating"):
                for lease in (await engine.claims.take(1, only=payout_id))[0]:
                    await engine.drive(lease)

        self.victim = asyncio.create_task(like_a_worker())
        tasks = [self.victim, asyncio.create_task(self.crashed.wait())]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        if self.crashed.is_set():
            # Its lease runs out.
            await world.sql("update sagas set wake_at = now() where wake_at is not null")
        return self.crashed.is_set()


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize("points", [[(Lease, "commit")], OUTSIDE_CALLS], ids=["commits", "calls"])
@pytest.mark.parametrize(
    ("route", "name", "ends", "payments"),
    [
        ("mxn", "Some One", "completed", 1),
        pytest.param("ngn", "Some One", "completed", 1, marks=pytest.mark.long),
        ("mxn", "Test Refuse", "compensated", 0),
        pytest.param("ngn", "Test Refuse", "compensated", 2, marks=pytest.mark.long),
    ],
)
async def test_no_crash_changes_an_outcome(world, monkeypatch, route, name, ends, payments, points, after):
    await world.pay(route, "10", name)  # Logs in, which is done for all payouts at once.
    crasher, point, crashed = Crasher(monkeypatch, points, after), 0, True
    while crashed:
        point += 1
        payout_id = await world.create(route, "10", name)
        crashed = await crasher.drive(world, payout_id, point)
        assert (await world.finish(payout_id))["status"] == ends

    assert point > 3
    if payments and len(points) > 1:
        assert crasher.passed >= {"send", "submit", "catch_up", "past"}
    payouts = point + 1
    delivered = payouts if ends == "completed" else 0
    assert (len(world.deliveries(route)), len(await world.sent())) == (delivered, payments * payouts)
    assert await world.funds() == (f"{5000 - delivered * 10.25:.7f}", "0.0000000")
    await world.assert_books_are_true()
