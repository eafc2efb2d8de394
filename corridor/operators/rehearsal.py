"""A saga taken through its own code, with nothing committed and nothing sent, to see what it would book."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any, cast

import ledger
from bridge.movement import Fence, Landing, Movement
from corridor.app import Corridor
from corridor.operators.previews import Preview
from corridor.payouts.terms import partner_state
from corridor.saga import Retries, Ruling, Saga, SagaView, Status, StepContext, StepStatus, Verdict
from corridor.saga.commits import Commit, Committer
from corridor.saga.driver import Driver
from corridor.saga.lease import Lease, StepRecord
from corridor.saga.states import ACTIVE
from ledger import Entry


class _Notes:
    """Stands in for the engine's committer."""

    def __init__(self) -> None:
        self._entries: list[Entry] = []

    async def submit(self, commit: Commit) -> None:
        self._entries += commit.entries

    def take(self) -> list[Entry]:
        taken, self._entries = self._entries, []
        return taken


async def rehearse(
    app: Corridor, saga: SagaView, rule: Callable[[StepContext[Corridor]], Awaitable[Ruling]]
) -> Preview:
    """What the ruling would book, and then a worker, as far as no anchor has a say in it."""
    notes, definition = _Notes(), app.engine.definition(saga.kind)
    steps = {
        each.name: StepRecord(each.status, dict(each.state), each.result)
        for each in saga.steps
        if each.status is not StepStatus.PENDING
    }
    lease = Lease(
        cast(Committer, notes),
        "",
        saga.id,
        saga.kind,
        [each.name for each in saga.steps],
        saga.input,
        saga.status,
        error=saga.error,
        steps=steps,
        clock_offset=(await app.engine.now()).timestamp() - time.monotonic(),
    )

    async def as_if_in_time(step: StepContext[Corridor]) -> Ruling:
        ruling = await rule(step)
        return replace(ruling, verdict=Verdict.FAIL) if ruling.verdict is Verdict.STOP else ruling

    await Driver(definition, lease, app, Retries()).rule(as_if_in_time)
    entries = notes.take()
    return Preview(saga.id, entries, await _as_a_worker(app, definition, lease, notes))


async def rehearse_start(
    app: Corridor, saga: Saga[Corridor], saga_id: str, saga_input: Any, *, without: Sequence[str] = ()
) -> Preview:
    """What starting it would book, and then a worker."""
    notes, plan = _Notes(), [each for each in saga.plan if each not in without]
    lease = Lease(cast(Committer, notes), "", saga_id, saga.kind, plan, saga_input)
    await Driver(saga, lease, _cut_off(app), Retries()).create(())
    entries = notes.take()
    return Preview(saga_id, entries, await _as_a_worker(app, saga, lease, notes))


async def rehearse_stop(app: Corridor, saga_id: str) -> Preview:
    """What a worker would book for a saga that is called off before its present step has had an effect."""
    saga = await (shard := await app.shards.of_saga(saga_id)).engine.view(saga_id)
    if saga.status is not Status.RUNNING or "funded_at" in partner_state(saga):
        return Preview(saga_id, refusal="it is too late for that: look at it again")

    async def stop(_: StepContext[Corridor]) -> Ruling:
        return Ruling(Verdict.STOP)

    return await rehearse(shard, saga, stop)


async def _as_a_worker(app: Corridor, saga: Saga[Corridor], lease: Lease, notes: _Notes) -> list[Entry]:
    """Up to a step that is under way, since what comes of that is not ours to say."""
    worker = Driver(saga, lease, _cut_off(app), Retries())
    for _ in lease.plan:
        is_open = any(each.status is StepStatus.RUNNING for each in lease.steps.values())
        if lease.status not in ACTIVE or (is_open and not lease.undoing):
            break
        lease.held = True
        await worker.advance()
    async with app.database.connect() as connection:
        booked = {each.key for each in await ledger.entries_for(connection, lease.input["reference"])}
    return [each for each in notes.take() if each.key not in booked]


def _cut_off(app: Corridor) -> Corridor:
    """Every movement lands at once. A step that reaches for anything else fails, and so books nothing."""

    async def land(movement: Movement, fence: Fence, **_: Any) -> Landing:
        now = datetime.now(UTC)
        fence.book(*movement.entries(now, booked_as_outside=False))
        return Landing("", now)

    real = app.rails.bridge
    bridge = SimpleNamespace(treasury=real.treasury, escrow=real.escrow, move=land)
    services = {"settings": app.settings, "identities": app.identities}
    return cast(Corridor, SimpleNamespace(rails=SimpleNamespace(bridge=bridge), **services))
