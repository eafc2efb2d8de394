"""Four ways to break Corridor, each with a schedule that reaches it.

A schedule here waits for conditions instead of seconds, so that it does the same on any machine.
"""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from bridge import follower
from bridge.attempt import Attempt
from bridge.slots import Slots
from corridor.saga import commits
from corridor.saga.driver import Driver
from ledger.batching import Write
from tests.simulation import faults
from tests.simulation.plan import Plan, Request
from tests.simulation.wires import Reply

_ORDINARY = [Request(number, "acme", "ngn") for number in (2, 3)]  # So that most payouts complete.


class Mutation(NamedTuple):
    remove: Callable  # Given pytest's monkeypatch, and the database.
    plan: Plan
    script: Callable
    caught_as: str


def _plan(route, name="Some One", **changes):
    return Plan(0, [Request(1, "acme", route, name), *_ORDINARY], [], channels=4, **changes)


async def _finish(run, requests):
    await run.send(requests)
    await run.wait_until(lambda under_way: under_way == 0)


async def remove_the_fence(monkeypatch, database):
    """The token check, and the two rules by which the database keeps an ended saga from running again."""
    fence = commits._fence
    monkeypatch.setattr(commits, "_fence", lambda commit, holder: not commit.creates or fence(commit, holder))
    await database.rows("drop trigger check_transition on sagas")
    await database.rows("alter table sagas drop constraint active_sagas_wake")


async def wake_after_the_refusal(run):
    """A worker stalls while it opens an order. Another finds the anchor down, and refuses the payout."""
    anchor, stalled = run.outside.wires["ngn-direct"], asyncio.Event()

    async def stall_then_fail(call):
        if stalled.is_set():
            return Reply(503)
        if call.method == "POST" and call.path.endswith("/transactions"):
            await run.workers[0].freeze()
            stalled.set()
        return None

    run.start_worker(0)
    with anchor.ruled_by(stall_then_fail):
        await run.send(run.plan.requests[:1])
        await stalled.wait()
        run.start_worker(1)
        await run.wait_until(lambda under_way: under_way == 0)
    run.workers[0].thaw()
    await run.wait_until(lambda _: not run.workers[0].leases)
    await _finish(run, _ORDINARY)


async def remove_the_slot_rule(monkeypatch, database):
    """A submission that got no answer is taken for lost: its channel is set aside, and another is taken."""
    submit = Attempt._submit
    set_aside = """
        update channels set movement = null, status = 'retired'
        where movement in (select jsonb_array_elements(%s) ->> 'key')
    """

    async def submit_or_move_on(attempt, *arguments):
        await submit(attempt, *arguments)
        if attempt._doubt_slot:
            await attempt._commit(Write(set_aside, {"key": attempt._movement.key}))

    monkeypatch.setattr(Attempt, "_submit", submit_or_move_on)


async def deliver_after_the_retry(run):
    """An envelope gets a 504, and reaches the network once Corridor has tried again."""
    run.start_worker(0)
    await _finish(run, _ORDINARY)
    holdup = run.hold_up("submissions")
    await run.send(run.plan.requests[:1])
    await holdup.sent_again.wait()
    await holdup.deliver()


async def remove_asking_first(monkeypatch, database):
    """A movement sees only the payment in its own slot, and a payment that nothing explains stops nothing."""
    read = Slots.read

    async def read_own(slots, key, *arguments):
        standing = await read(slots, key, *arguments)
        own = [each for each in standing.sightings if each.slot == standing.slot or each.claimed_by == key]
        return replace(standing, sightings=own if key else [])

    monkeypatch.setattr(Slots, "read", read_own)
    monkeypatch.setattr(follower, "_UNEXPLAINED", "select null")


async def replay_after_a_restore(run):
    """A payout is delivered, the database is put back to before it, and its request is sent again."""
    run.start_worker(0)
    await _finish(run, _ORDINARY)
    await faults.back_up(run)
    await _finish(run, run.plan.requests[:1])
    await faults.restore(run)


async def reverse_the_undo_order(monkeypatch, database):
    """Steps are undone first to last, so the hold is released before the escrow pays back."""
    to_undo = Driver._to_undo
    monkeypatch.setattr(Driver, "_to_undo", lambda driver: to_undo(driver)[::-1])


async def delay_the_way_back(run):
    """The anchor refuses a payout that has crossed the bridge, and the refund arrives late."""
    run.start_worker(0)
    treasury = run.outside.treasury.public_key
    holdup = run.hold_up("submissions", lambda amount, destination: destination == treasury)
    await run.send(run.plan.requests)
    await holdup.caught.wait()
    await asyncio.sleep(1)  # Close times are whole seconds.
    await holdup.deliver()


MUTATIONS = {
    "fence": Mutation(
        remove_the_fence,
        _plan("ngn-direct", deadline_seconds=2),
        wake_after_the_refusal,
        "released_while_away: request-1 (ngn-direct, Some One) was released, and its money has not come back",
    ),
    "slot rule": Mutation(
        remove_the_slot_rule,
        _plan("mxn", envelope_seconds=60),
        deliver_after_the_retry,
        "moved_twice: request-1 (mxn, Some One) moved out of the treasury",
    ),
    "ask first": Mutation(
        remove_asking_first,
        _plan("mxn"),
        replay_after_a_restore,
        "paid_twice: request-1 (mxn, Some One) reached its recipient 2 times",
    ),
    "undo order": Mutation(
        reverse_the_undo_order,
        _plan("ngn", "Test Refuse"),
        delay_the_way_back,
        "released_while_away: request-1 (ngn, Test Refuse) was released before its money came back",
    ),
}
