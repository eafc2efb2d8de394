import asyncio

import psycopg
import pytest
from sqlalchemy.exc import IntegrityError, OperationalError

from corridor.saga import ManualReviewError, Retries, Saga, SagaExists, Status, Step, StepFailed, Wait
from corridor.saga.states import TRANSITIONS
from ledger import InsufficientFunds
from tests.corridor.saga.steps import credit, nothing, raising, started, step_statuses
from tests.ledger.books import available, balance, deposit, reserve, scalar


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([], "at least one step"),
        ([Step("a", nothing), Step("a", nothing)], "different name"),
        ([Step("a", nothing, outside=True)], "must give `settle`"),
        ([Step("a", nothing), Step("b", nothing, at_start=True)], "only a first, local step"),
        ([Step("a", nothing, retry_only=True), Step("b", nothing)], "point of no return"),
    ],
)
def test_an_unsafe_saga_is_rejected_when_it_is_defined(steps, cause):
    with pytest.raises(ValueError, match=cause):
        Saga("test", steps)


async def test_steps_run_in_order_with_their_keys_and_earlier_results(engine_for):
    async def first(step):
        return {"key": step.key, "doubled": step.input * 2}

    async def second(step):
        return step.result_of("first")["doubled"] + 1

    saga = Saga(
        "test", [Step("first", first), Step("skipped", raising(StepFailed())), Step("second", second)]
    )
    engine = engine_for(saga)
    saga_id = await started(engine, saga, 21, without=["skipped"])
    assert await step_statuses(engine, saga_id) == ["pending", "pending"]
    assert await engine.run(saga_id) == "completed"
    assert [step.result for step in (await engine.view(saga_id)).steps] == [
        {"key": f"{saga_id}:first", "doubled": 42},
        43,
    ]
    assert await engine.run(saga_id) == "completed"
    with pytest.raises(SagaExists):
        await engine.start(saga, saga_id, 21)


async def test_a_failure_undoes_the_completed_steps_last_to_first(engine_for):
    undone = []

    async def run(step):
        return f"result of {step.name}"

    async def undo(step):
        undone.append((step.result, step.failure["message"]))

    steps = [
        Step("a", run, undo=undo),
        Step("b", run, undo=undo),
        Step("c", raising(StepFailed("no")), undo=undo),
    ]
    saga = Saga("test", [*steps, Step("d", run, undo=undo)])
    engine = engine_for(saga)
    saga_id = await started(engine, saga)
    assert await engine.run(saga_id) == "compensated"
    assert undone == [("result of b", "no"), ("result of a", "no")]
    assert await step_statuses(engine, saga_id) == ["compensated", "compensated", "failed"]
    assert (await engine.view(saga_id)).error.items() >= {
        "type": "StepFailed",
        "message": "no",
        "step": "c",
    }.items()


async def test_a_refused_entry_takes_its_checkpoint_and_events_with_it(engine_for, database):
    async def overdraw(step):
        step.book(deposit(f"{step.key}:a", 1), reserve(f"{step.key}:b", 2))
        step.emit("never", {})
        await step.checkpoint(seen=True)

    saga = Saga("test", [Step("overdraw", overdraw)])
    engine = engine_for(saga)
    saga_id = await started(engine, saga)
    assert await engine.run(saga_id) == "aborted"
    view = await engine.view(saga_id)
    assert (view.error["type"], view.steps[0].state) == ("InsufficientFunds", {})
    assert (
        await scalar(database, "select (select count(*) from events) + (select count(*) from ledger_entries)")
        == 0
    )


async def test_a_refusal_at_the_start_is_the_callers_and_stores_nothing(engine_for, database):
    async def overdraw(step):
        step.book(reserve(step.key, 2))

    saga = Saga("test", [Step("overdraw", overdraw, at_start=True), Step("later", nothing)])
    with pytest.raises(InsufficientFunds):
        await started(engine_for(saga), saga)
    assert (
        await scalar(database, "select (select count(*) from sagas) + (select count(*) from ledger_accounts)")
        == 0
    )


@pytest.mark.parametrize(
    ("failures", "retry_only", "ends"),
    [(2, False, "completed"), (3, False, "aborted"), (6, True, "completed")],
)
async def test_an_error_is_retried_from_the_last_checkpoint(engine_for, database, failures, retry_only, ends):
    async def flaky(step):
        await step.checkpoint(tries=step.state.get("tries", 0) + 1)
        step.book(deposit(f"{step.key}:{step.state['tries']}", 1))
        if step.state["tries"] <= failures:
            raise ConnectionError("down\0")

    saga = Saga("test", [Step("flaky", flaky, retries=2, retry_only=retry_only)])
    engine = engine_for(saga)
    assert await engine.run(await started(engine, saga)) == ends
    assert await balance(database, available()) == (ends == "completed")


def test_the_pause_between_retries_doubles_up_to_a_cap():
    for attempts, longest in ((1, 0.5), (2, 1), (4, 4), (5000, 60)):
        assert longest / 2 <= Retries().pause(attempts) <= longest


async def test_manual_review_neither_retries_nor_undoes(engine_for):
    calls = []

    async def doubt(step):
        calls.append(step.name)
        raise ManualReviewError("look at this")

    saga = Saga("test", [Step("a", nothing, undo=doubt), Step("b", doubt, outside=True, settle=doubt)])
    engine = engine_for(saga)
    saga_id = await started(engine, saga)
    assert [await engine.run(saga_id), await engine.run(saga_id)] == ["manual_review"] * 2
    await engine.signal(saga_id)
    await engine.work_until_idle()
    assert calls == ["b"]
    assert await step_statuses(engine, saga_id) == ["completed", "manual_review"]


async def test_an_undo_that_keeps_failing_is_stuck_and_keeps_the_original_error(engine_for):
    calls = []

    async def undo(step):
        calls.append(step.name)
        raise ConnectionError("down")

    saga = Saga(
        "test",
        [Step("a", nothing, undo=undo), Step("b", nothing, undo=undo), Step("c", raising(StepFailed("no")))],
    )
    engine = engine_for(saga)
    saga_id = await started(engine, saga)
    assert await engine.run(saga_id) == "stuck"
    view = await engine.view(saga_id)
    assert calls == ["b"] * 3
    assert (view.error["message"], view.steps[1].error) == ("no", "undoing b failed: down")


async def test_losing_the_database_uses_up_no_retries(engine_for):
    losses = [OperationalError("select", None, psycopg.OperationalError("connection lost"))] * 10

    async def flaky(step):
        if losses:
            raise losses.pop()

    saga = Saga("test", [Step("a", nothing, undo=flaky), Step("b", raising(StepFailed("no")))])
    engine = engine_for(saga)
    assert await engine.run(await started(engine, saga)) == "compensated"


async def test_a_wait_holds_no_worker_and_a_signal_ends_it(engine_for):
    async def wait_once(step):
        if not step.state:
            await step.checkpoint(waited=True)
            raise Wait("a signal", seconds=3600)

    saga = Saga("test", [Step("wait", wait_once)])
    first, second = engine_for(saga), engine_for(saga)
    saga_id = await started(first, saga)
    assert [await first.run(saga_id, wait=False), await second.run(saga_id, wait=False)] == ["running"] * 2
    assert (await first.view(saga_id)).waiting_for == "a signal"
    await first.signal(saga_id)
    assert await second.run(saga_id, wait=False) == "completed"


async def test_a_signal_that_comes_just_before_the_wait_is_not_lost(engine_for):
    async def wait_once(step):
        if not step.state:
            await step.checkpoint(waited=True)
            await engine.signal(step.saga_id)
            raise Wait("a signal", seconds=3600)

    saga = Saga("test", [Step("wait", wait_once)])
    engine = engine_for(saga)
    assert await engine.run(await started(engine, saga), wait=False) == "completed"


@pytest.mark.parametrize(
    ("happened", "fails_again", "calls", "ends"),
    [
        (False, False, ["run", "settle", "settle", "undo"], "compensated"),
        (True, False, ["run", "settle", "settle", "run"], "completed"),
        (True, True, ["run", "settle", "settle", "run"], "manual_review"),
    ],
)
async def test_nothing_is_undone_past_an_effect_until_it_is_settled(
    engine_for, happened, fails_again, calls, ends
):
    seen = []

    async def run(step):
        assert (await step_statuses(engine, step.saga_id))[1] != "pending"  # Journalled before the effect.
        seen.append("run")
        if fails_again or seen == ["run"]:
            raise StepFailed("unknown")

    async def settle(step):
        seen.append("settle")
        if seen.count("settle") == 1:
            raise ConnectionError("still unknown")
        return happened

    async def undo(step):
        seen.append("undo")

    saga = Saga(
        "test", [Step("a", nothing, undo=undo), Step("b", run, outside=True, settle=settle, retries=0)]
    )
    engine = engine_for(saga)
    assert await engine.run(await started(engine, saga)) == ends
    assert seen == calls


async def test_a_timeout_resumes_the_step(engine_for):
    tries = []

    async def hangs_twice(step):
        tries.append(1)
        if len(tries) < 3:
            await asyncio.Event().wait()

    saga = Saga(
        "test", [Step("a", hangs_twice, outside=True, settle=nothing, retries=0, timeout_seconds=0.01)]
    )
    engine = engine_for(saga)
    assert await engine.run(await started(engine, saga)) == "completed"


async def test_a_saga_finishes_under_the_steps_that_it_began_with(engine_for, database):
    old = Saga("test", [Step("a", credit), Step("b", credit)])
    kept = await started(engine_for(old), old)
    assert (
        await engine_for(Saga("test", [Step("a", credit), Step("new", credit), Step("b", credit)])).run(kept)
        == "completed"
    )
    dropped = await started(engine_for(old), old)
    lacking = engine_for(Saga("test", [Step("a", credit)]))
    assert await lacking.run(dropped, wait=False) == "running"
    assert "version has the step b" in (await lacking.view(dropped)).waiting_for

    newest = Saga("test", [Step("a", credit)], retired=[Step("b", credit)])
    engine = engine_for(newest)
    await engine.signal(dropped)
    assert await engine.run(dropped) == await engine.run(await started(engine, newest)) == "completed"
    assert await balance(database, available()) == 2 + 2 + 1


async def test_the_database_allows_exactly_the_transitions_in_the_table(database):
    for before in Status:
        for after in set(Status) - {before}:
            wakes = "case when '{}' in ('running', 'compensating') then now() end".format
            saga_id = await scalar(
                database,
                "insert into sagas (id, commit_number, attempts, kind, plan, status, wake_at) "
                f"values (gen_random_uuid(), 0, 0, 'test', '[]', '{before}', {wakes(before)}) returning id",
            )
            change = f"update sagas set status = '{after}', wake_at = {wakes(after)} "
            change += f"where id = '{saga_id}' returning status"
            if after in TRANSITIONS[before]:
                assert await scalar(database, change) == after
            else:
                with pytest.raises(IntegrityError, match=f"cannot go from {before} to {after}"):
                    await scalar(database, change)


async def test_settling_may_wait_for_ever_and_a_retry_only_step_may_follow_it(engine_for):
    refusals, attempts = [StepFailed("unknown")], []
    waits, faults = [Wait("a shard", seconds=0.001)] * 5, [StepFailed("no")] * 5

    def after(errors):
        async def action(step):
            if errors:
                raise errors.pop()
            return True

        return action

    outside = Step("b", after(refusals), outside=True, settle=after(waits), retries=0)
    saga = Saga(
        "test",
        [Step("a", nothing, undo=nothing), outside, Step("c", after(faults), retry_only=True, retries=0)],
    )
    engine = engine_for(saga)
    engine.observers.append(lambda kind, name, seconds: attempts.append((kind, name)))
    assert await engine.run(await started(engine, saga)) == "completed"
    assert attempts == [("test", name) for name in "a" + "b" * 8 + "c" * 6]
