"""The two ways to have sagas driven, behind one face, so that each test of behaviour is written once."""

import asyncio

import pytest

from corridor.saga import Engine, Worker
from tests.ledger.books import scalar
from tests.waiting import until

# For what lies beneath both, and is shown by driving several sagas in step.
postgres_only = pytest.mark.parametrize("driver", ["postgres"], indirect=True)


class OnPostgres(Engine):
    async def worker(self, **options):
        return Worker(self, **options)

    async def work_until_idle(self, **options):
        await (await self.worker(**options)).run(until_idle=True)


class OnTemporal(OnPostgres):
    """Claims nothing itself: `run` starts a worker, and watches what Temporal has that do."""

    settings = queue = None

    async def worker(self, **options):
        from corridor.temporal.client import connect
        from corridor.temporal.worker import TemporalWorker

        # So late that the tests fail if it is the safety net, and not Temporal, that wakes their sagas.
        options = {"overdue_seconds": 3600} | options
        return TemporalWorker(self, await connect(self.settings), self.queue, **options)

    async def run(self, saga_id, *, wait=True):
        waits = "false" if wait else "not leased and wake_at > now()"
        pauses = f"select wake_at is null or {waits} from sagas where id = '{saga_id}'"
        # One place, since the library goes on accepting tasks for a worker that a test has frozen.
        worker = await self.worker(concurrency=1)
        # A test may freeze this thread, and a transaction that it had open would be ended.
        watched = self.database.execution_options(isolation_level="AUTOCOMMIT")
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(worker.run())
            await until(lambda: scalar(watched, pauses))
            worker.stop()
        return (await self.view(saga_id)).status
