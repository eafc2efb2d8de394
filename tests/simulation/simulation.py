"""One run: set up, play the plan, let everything come to rest, and check."""

import asyncio
import time
import traceback
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from random import Random

import structlog

from corridor.customers import create_customer
from corridor.payouts.watching import look_at_those_due
from corridor.settings import Settings
from corridor.setup import open_accounts
from tests.simulation import checker, faults, reconciling
from tests.simulation.clients import Clients
from tests.simulation.database import Database
from tests.simulation.desk import Desk
from tests.simulation.evidence import Told, gather
from tests.simulation.holdups import Holdup
from tests.simulation.operators import Operators
from tests.simulation.outside import Outside
from tests.simulation.plan import CUSTOMERS, WORKERS
from tests.simulation.reach import paths_taken
from tests.simulation.report import Report
from tests.simulation.routes import UNIT
from tests.simulation.workers import Worker

_PATIENCE_SECONDS = 120  # With nothing booked for this long, Corridor is taken to be stuck.
_PROGRESS = """
    select count(*), count(*) filter (where waiting_for ~ 'at its cap'), (select max(id) from ledger_entries)
    from sagas where wake_at is not null
"""
_HASTEN_LOOKS = "update payouts set watch_at = now() where watch_at is not null and key = any(%s)"


async def simulate(plan, folder, database_url, script=None):
    """Run the plan on an empty database. A `script(run)` takes the place of its schedule."""
    started = time.monotonic()
    async with Run(plan, folder, database_url).running() as run:
        try:
            await (script or Run.play)(run)
            await run.come_to_rest()
        except Exception:  # The checker still has its say, and the seed is still printed.
            run.mishaps.append(traceback.format_exc())
        await run.end_tasks()
        await run.stop_corridor()
        evidence = await gather(run.outside, run.database.url, run.told)
        reconciliation = await reconciling.reconciled(run)
    at_rest = checker.check(evidence, checker.AT_REST)
    violations = run.violations + at_rest + reconciling.disagreements(reconciliation, evidence, at_rest)
    violations += [checker.Violation("mishap", each) for each in run.mishaps]
    return Report(
        plan,
        checker.outcomes(evidence),
        +run.faults,
        violations,
        time.monotonic() - started,
        paths_taken(evidence),
    )


class Run:
    def __init__(self, plan, folder, database_url):
        self.plan, self.folder = plan, folder
        self.dice = Random(plan.seed)
        self.outside, self.database = Outside(plan), Database(database_url, folder)
        self.told, self.desk = Told(), Desk()
        self.clients, self.operators = Clients(self), Operators(self)
        self.faults, self.violations, self.mishaps = Counter(), [], []
        self.workers, self.worker_locks = {}, [asyncio.Lock() for _ in range(WORKERS)]
        self.backing_up, self.surging = asyncio.Lock(), asyncio.Lock()
        self.calm = asyncio.Event()
        self.restoring = False
        self._holdups = []
        self._tasks = set()
        self._behind_a_cap = 0
        self._progress = None, time.monotonic()

    @property
    def settings(self):
        return self.outside.settings() | {"database_url": self.database.url}

    @asynccontextmanager
    async def running(self):
        async with AsyncExitStack() as stack:
            stack.enter_context(_logging_to(self.folder / "corridor.log"))
            await stack.enter_async_context(self.outside.running(self.folder / "sandbox"))
            stack.push_async_callback(self.stop_corridor)
            stack.push_async_callback(self.end_tasks)
            await self.database.migrate()
            await self.start_corridor(workers=0)
            await self._open_for_business()
            supplying = asyncio.create_task(self.clients.keep_supplying())
            supplying.add_done_callback(self._ended)
            stack.callback(supplying.cancel)
            yield self

    async def play(self):
        for number in range(WORKERS):
            self.start_worker(number)
        self.begin(self.operators.keep_reviewing())
        made = 0
        for event in self.plan.schedule:
            await self.send(self.plan.requests[made : event.after])
            made = event.after
            action = getattr(faults, event.action)(self, **event.arguments)
            if event.action == "restore":
                await action  # No new request is made until the old ones have been replayed.
            else:
                self.begin(action)
                await asyncio.sleep(0)
        await self.send(self.plan.requests[made:])
        await self.wait_until(lambda under_way: under_way <= self.plan.window // 2)

    async def send(self, requests):
        while requests:
            room = self.plan.window - await self.wait_until(lambda under_way: under_way < self.plan.window)
            await self.clients.send(requests[:room])
            requests = requests[room:]

    async def come_to_rest(self):
        self.calm.set()
        for holdup in list(self._holdups):
            await holdup.deliver()
        await self.wait_until(lambda _: not self._tasks)
        await self.operators.resume_everything()
        while True:
            # A payout under review may be what fills an anchor's cap, so the review does not wait for those.
            await self.wait_until(lambda under_way: under_way == self._behind_a_cap)
            await self.outside.ledgers(5)  # Whatever was queued has landed, or been dropped.
            refunds_to_come = any(order.refund_due for order in self.outside.orders())
            await self._look_at_refunded()
            if not await self.operators.review() and not refunds_to_come and not await self._under_way():
                break
        await self.desk.call(lambda app: app.rails.bridge.follower.catch_up())

    async def wait_until(self, accept):
        """Wait for `accept(sagas under way)`, and return that number."""
        while not accept(under_way := await self._under_way()):  # noqa: ASYNC110
            await asyncio.sleep(self.plan.ledger_seconds)
        return under_way

    def begin(self, coroutine):
        """Run it beside everything else. The calm waits for it, and an error in it fails the run."""
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    async def unless_calm(self, awaitable):
        tasks = [asyncio.ensure_future(awaitable), asyncio.ensure_future(self.calm.wait())]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()

    def hold_up(self, wire, wanted=lambda amount, destination: True):
        return Holdup(self.outside.wires[wire], self._holdups, wanted)

    async def deposit(self, customer, amount):
        (deposit_id,) = (each for each, owner in self.told.deposit_ids.items() if owner == customer)
        await self.outside.deposit(int(deposit_id), amount)

    def start_worker(self, number):
        self.workers[number] = Worker(self._validated_settings(), self.mishaps)

    @asynccontextmanager
    async def all_workers(self):
        """Keep other faults off the workers."""
        self.restoring = True
        async with AsyncExitStack() as stack:
            for lock in self.worker_locks:
                await stack.enter_async_context(lock)
            self.restoring = False
            yield

    async def start_corridor(self, workers):
        await self.desk.open(self._validated_settings())
        for number in range(workers):
            self.start_worker(number)

    async def stop_corridor(self):
        await asyncio.gather(*(worker.crash() for worker in self.workers.values()), self.desk.close())

    async def check_before_restore(self):
        found = checker.check(await gather(self.outside, self.database.url, self.told), checker.ALWAYS)
        self.violations += [each._replace(detail=f"{each.detail}, before a restore") for each in found]

    async def _open_for_business(self):
        await self.desk.call(open_accounts, channels=self.plan.channels)
        for (channel,) in await self.database.rows("select account from channels"):
            await self.outside.replica.remember(channel)
        for name in CUSTOMERS:
            self.told.deposit_ids[str((await self.desk.call(create_customer, name)).deposit_id)] = name
            needed = sum(each.total for each in self.plan.requests if each.customer == name)
            # Ample, or a second payment could fail for want of funds and go unseen.
            await self.deposit(name, 3 * needed + UNIT)
        await self.desk.call(lambda app: app.rails.bridge.follower.catch_up())
        self.outside.sandbox.ledger_seconds = self.plan.ledger_seconds

    async def _look_at_refunded(self):
        """As if the time had come for the next look, where Corridor has one planned."""
        keys = [self.told.requests[each.amount].key for each in self.outside.orders() if each.refund_id]
        await self.desk.call(lambda app: app.rails.bridge.follower.catch_up())
        await self.database.rows(_HASTEN_LOOKS, keys)
        await self.desk.call(look_at_those_due)
        await self.outside.ledgers(2)  # A worker may have taken some of them.

    async def _under_way(self):
        async def read(app):
            async with app.database.connect() as connection:
                return (await connection.exec_driver_sql(_PROGRESS)).one()

        under_way, self._behind_a_cap, last_entry = await self.desk.call(read)
        if last_entry != self._progress[0]:
            self._progress = last_entry, time.monotonic()
        elif time.monotonic() - self._progress[1] > _PATIENCE_SECONDS:
            waits = "select waiting_for, count(*) from sagas where wake_at is not null group by 1 limit 10"
            causes = await self.database.rows(waits)
            raise TimeoutError(f"nothing was booked for {_PATIENCE_SECONDS} s: {causes}")
        return under_way

    def _validated_settings(self):
        return Settings.model_validate(self.settings | {"home": self.folder})

    def _ended(self, task):
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            self.mishaps.append("".join(traceback.format_exception(task.exception())))

    async def end_tasks(self):
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


@contextmanager
def _logging_to(path):
    before = structlog.get_config()
    with path.open("a") as file:
        structlog.configure(
            processors=[
                structlog.contextvars.merge_contextvars,
                structlog.processors.add_log_level,
                structlog.processors.TimeStamper(fmt="iso"),
                structlog.processors.JSONRenderer(),
            ],
            wrapper_class=structlog.make_filtering_bound_logger("warning"),
            logger_factory=structlog.WriteLoggerFactory(file),
            cache_logger_on_first_use=False,
        )
        try:
            yield
        finally:
            structlog.configure(**before)
