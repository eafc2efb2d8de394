import asyncio
from collections import Counter

from corridor.saga import Saga, Step, Wait
from tests.corridor.saga.steps import credit, nothing, started, step_statuses
from tests.ledger.books import available, balance, scalar
from tests.waiting import until


async def test_workers_side_by_side_run_each_step_once(engine_for, database):
    runs = Counter()

    async def count(step):
        runs[step.key] += 1
        await credit(step)

    saga = Saga("test", [Step("a", count), Step("b", count)])
    engines = [engine_for(saga) for _ in range(3)]
    await asyncio.gather(*(started(engines[0], saga) for _ in range(150)))
    await asyncio.gather(*(each.work_until_idle(concurrency=20, poll_seconds=0.05) for each in engines))
    assert set(runs.values()) == {1}
    assert await balance(database, available()) == 300


async def test_a_worker_is_woken_by_new_work_without_polling(engine_for, database):
    saga = Saga("test", [Step("a", nothing)])
    worker = await engine_for(saga).worker(poll_seconds=3600)
    running = asyncio.create_task(worker.run())
    for _ in range(2):
        await started(engine_for(saga), saga)
        await until(lambda: scalar(database, "select bool_and(status = 'completed') from sagas"))
    worker.stop()
    await running
    assert await scalar(database, "select count(*) from saga_steps") == 2


async def test_a_stopped_worker_finishes_its_step_and_gives_the_saga_back(engine_for):
    async def stop_the_worker(step):
        worker.stop()
        await asyncio.sleep(0.01)

    saga = Saga("test", [Step("a", stop_the_worker), Step("b", nothing)])
    engine = engine_for(saga, lease_seconds=3600)
    saga_id, worker = await started(engine, saga), await engine.worker()
    await worker.run()
    assert await step_statuses(engine, saga_id) == ["completed", "pending"]
    assert await engine_for(saga).run(saga_id, wait=False) == "completed"


async def test_a_step_that_outlasts_the_drain_is_given_back_too(engine_for):
    async def hang_once(step):
        if not step.state:
            await step.checkpoint(hung=True)
            worker.stop()
            await asyncio.Event().wait()

    saga = Saga("test", [Step("a", hang_once)])
    engine = engine_for(saga, lease_seconds=3600)
    saga_id, worker = await started(engine, saga), await engine.worker(drain_seconds=0.01)
    await worker.run()
    assert await engine_for(saga).run(saga_id, wait=False) == "completed"


async def test_a_backlog_cannot_crowd_out_the_saga_that_it_waits_for(engine_for, database):
    released = asyncio.Event()

    async def act(step):
        if step.input == "backlog":
            await released.wait()
        elif step.state:
            released.set()
        else:
            await step.checkpoint(holds=True)
            await asyncio.gather(*(started(engine, saga, "backlog") for _ in range(10)))
            raise Wait("a moment", seconds=0.05)

    saga = Saga("test", [Step("a", act)])
    engine = engine_for(saga)
    await started(engine, saga, "holder")
    await engine.work_until_idle(concurrency=4)
    assert await scalar(database, "select count(*) from sagas where status = 'completed'") == 11


async def test_a_worker_leaves_alone_the_kinds_that_it_does_not_know(engine_for):
    known, unknown = Saga("known", [Step("a", nothing)]), Saga("unknown", [Step("a", nothing)])
    engine = engine_for(unknown)
    saga_id = await started(engine, unknown)
    await engine_for(known).work_until_idle()
    assert await step_statuses(engine, saga_id) == ["pending"]
