"""Deadlines, cancellations, rulings, and what a caller who awaits a saga gets."""

import asyncio

import pytest

from corridor.saga import (
    Cancelled,
    CompensationFailed,
    DeadlineExceeded,
    ManualReviewError,
    NotUnderReview,
    Ruling,
    Saga,
    Step,
    StepFailed,
    Verdict,
    Wait,
)
from ledger import InsufficientFunds
from tests.corridor.saga.steps import credit, nothing, raising, started, step_statuses
from tests.ledger.books import available, balance, deposit, reserve

WAIT = Wait("ever", seconds=3600)


def returning(value):
    async def action(step):
        return value

    return action


async def hang(step):
    await asyncio.Event().wait()


def undoable(*steps):
    return Saga("test", [Step("first", nothing, undo=nothing), *steps])


async def overdraw(step):
    step.book(reserve(step.key, 1))


class Elaborate(StepFailed):
    def __init__(self, code, detail):
        super().__init__(f"{code}: {detail}")


async def test_a_caller_gets_the_result_that_a_worker_reaches(engine_for):
    saga = undoable(Step("last", returning({"answer": 42})))
    caller = engine_for(saga)
    awaiting = asyncio.create_task(caller.result(await started(caller, saga)))
    await engine_for(saga).work_until_idle()
    assert await awaiting == {"answer": 42}


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (raising(StepFailed("no")), StepFailed, "^no$"),
        (raising(ValueError("bad")), ValueError, "^bad$"),
        (overdraw, InsufficientFunds, "^insufficient funds"),
        (raising(ManualReviewError("look")), ManualReviewError, "^look$"),
        (raising(Elaborate(7, "odd")), StepFailed, "^Elaborate: 7: odd$"),
    ],
)
async def test_a_caller_gets_the_original_error(engine_for, action, error, message):
    saga = undoable(Step("last", action, retries=0))
    saga_id = await started(engine_for(saga), saga)
    await engine_for(saga).run(saga_id)
    with pytest.raises(error, match=message):
        await engine_for(saga).result(saga_id)


async def test_a_stuck_saga_raises_for_its_undo_and_can_be_retried(engine_for):
    faults = [OSError("down")] * 3

    async def undo(step):
        if faults:
            raise faults.pop()

    saga = Saga("test", [Step("a", nothing, undo=undo), Step("b", raising(StepFailed("no")))])
    engine = engine_for(saga)
    saga_id = await started(engine, saga)
    assert await engine.run(saga_id) == "stuck"
    with pytest.raises(CompensationFailed, match=r"^undoing a failed: down$") as raised:
        await engine.result(saga_id)
    assert (raised.value.step, str(raised.value.__cause__)) == ("a", "no")

    since = (await engine.view(saga_id)).updated_at
    with pytest.raises(ValueError, match="only be resumed"):
        await engine.rule(saga_id, since, returning(Ruling(Verdict.COMPLETE)))
    await engine.rule(saga_id, since, returning(Ruling(Verdict.RESUME)))
    assert await engine.run(saga_id) == "compensated"


@pytest.mark.parametrize(
    "step",
    [
        Step("waits", raising(WAIT)),
        Step("keeps failing", raising(OSError()), retries=10**6),
        Step("hangs", hang, outside=True, settle=returning(False)),
    ],
    ids=lambda step: step.name,
)
async def test_a_deadline_stops_and_undoes_a_saga(engine_for, step):
    engine = engine_for(saga := undoable(step))
    saga_id = await started(engine, saga, deadline_seconds=0.3)
    assert await engine.run(saga_id) in ("compensated", "aborted")
    with pytest.raises(DeadlineExceeded):
        await engine.result(saga_id)


@pytest.mark.parametrize("options", [{"retry_only": True}, {"outside": True, "settle": returning(True)}])
async def test_nothing_stops_a_saga_that_can_only_go_forward(engine_for, options):
    async def wait_once(step):
        if not step.state:
            await step.checkpoint(waited=True)
            raise WAIT

    engine = engine_for(saga := undoable(Step("last", wait_once, **options)))
    saga_id = await started(engine, saga)
    await engine.run(saga_id, wait=False)
    await engine.cancel(saga_id)
    assert await engine.run(saga_id) == "completed"


async def test_a_cancellation_fences_out_the_worker_and_settles_even_a_step_not_begun(engine_for, database):
    inside, go_on, calls = asyncio.Event(), asyncio.Event(), []

    async def slow(step):
        if not inside.is_set():
            inside.set()
            await go_on.wait()
            await credit(step)

    def noting(name, value=None):
        return lambda step: asyncio.sleep(0, calls.append(name) or value)

    saga = Saga(
        "test",
        [
            Step("a", slow, undo=noting("undo a"), outside=True, settle=noting("settle a", True)),
            Step("b", noting("run b"), outside=True, settle=noting("settle b", False)),
        ],
    )
    engine, other = engine_for(saga), engine_for(saga)
    saga_id = await started(engine, saga)
    first = asyncio.create_task(engine.run(saga_id))
    await inside.wait()
    await other.cancel(saga_id, "changed our minds")
    second = asyncio.create_task(other.run(saga_id))
    assert (await other.at_rest(saga_id)).status == "compensated"
    go_on.set()
    assert [await first, await second] == ["compensated"] * 2
    assert (calls, await balance(database, available())) == (["settle a", "settle b", "undo a"], 0)
    with pytest.raises(Cancelled, match="changed our minds"):
        await engine.result(saga_id)


async def under_review(engine_for):
    async def ask_once(step):
        if not step.state:
            raise ManualReviewError("look")

    steps = Step("asks", ask_once, outside=True, settle=returning(False)), Step("last", nothing)
    engine = engine_for(saga := undoable(*steps))
    saga_id = await started(engine, saga)
    assert await engine.run(saga_id) == "manual_review"
    return engine, saga_id, (await engine.view(saga_id)).updated_at


@pytest.mark.parametrize(
    ("verdict", "steps", "error"),
    [
        (Verdict.RESUME, ["completed"] * 3, None),
        (Verdict.COMPLETE, ["completed"] * 3, None),
        (Verdict.FAIL, ["compensated", "failed"], "ManualReviewError"),
        (Verdict.STOP, ["compensated", "failed"], "Cancelled"),
    ],
)
async def test_a_ruling_commits_with_its_entries(engine_for, database, verdict, steps, error):
    async def decide(step):
        await credit(step)
        return Ruling(verdict, {"seen": True})

    engine, saga_id, since = await under_review(engine_for)
    await engine.rule(saga_id, since, decide)
    await engine.run(saga_id)
    assert (await step_statuses(engine, saga_id), await balance(database, available())) == (steps, 1)
    assert ((await engine.view(saga_id)).error or {}).get("type") == error


async def test_of_rulings_at_once_one_counts_and_an_old_one_never_does(engine_for, database):
    engine, saga_id, since = await under_review(engine_for)
    others = [engine_for(*engine._sagas.values()) for _ in range(2)]

    def rule(engine, number):
        async def decide(step):
            step.book(deposit(f"ruling {number}", 1))
            return Ruling(Verdict.RESUME)

        return engine.rule(saga_id, since, decide)

    results = await asyncio.gather(*map(rule, [engine, engine, *others], range(4)), return_exceptions=True)
    assert sorted(type(each).__name__ for each in results) == ["NotUnderReview"] * 3 + ["Status"]
    assert await engine.run(saga_id) == "manual_review"
    with pytest.raises(NotUnderReview):
        await rule(engine, 5)
    assert await balance(database, available()) == 1
