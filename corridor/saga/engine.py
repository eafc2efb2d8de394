"""The engine's front: start a saga, drive it, await it, signal it, cancel it, rule on it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from typing import Any, Generic, Self
from uuid import UUID, uuid4

import structlog
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine
from structlog.contextvars import bind_contextvars

from corridor.database.clock import Clock
from corridor.saga.claims import Claims
from corridor.saga.commits import Committer
from corridor.saga.context import Services, StepContext
from corridor.saga.definition import Saga
from corridor.saga.driver import Driver, Observer, Retries
from corridor.saga.errors import NotUnderReview, StaleLeaseError, UnknownSaga
from corridor.saga.failures import printable, raise_again
from corridor.saga.lease import Lease
from corridor.saga.rulings import Ruling
from corridor.saga.states import ACTIVE, Status
from corridor.saga.views import SagaView, view_sagas
from ledger.batching import Write, write_all

log = structlog.get_logger()

_POLL_SECONDS = 0.1

# A saga that is under way keeps the signal until it next waits, so that none is lost.
_WAKE = "signalled = leased, announced_at = null, wake_at = case when leased then wake_at else now() end"
_SIGNAL = f"""
    update sagas set {_WAKE}
    where id = any(array(
        select id from sagas where id = any(cast(:ids as uuid[])) and wake_at is not null
        order by id for no key update
    ))
    returning pg_notify('sagas', '')
"""
# Whoever is being driven may be just about to wait. Locked in the order of ids, as commits are.
_SIGNAL_ALL = f"""
    update sagas set {_WAKE}
    where id in (
        select id from sagas where wake_at is not null and (leased or starts_with(waiting_for, :words))
        order by id for no key update
    )
"""
# Taking the token away stops a worker in the middle of a step, exactly as a takeover does.
_CANCEL = """
    update sagas set cancelled = :why, stop_at = 'epoch', token = null, leased = false, queued = false,
                     announced_at = null, wake_at = case when status = 'running' then now() end
    where id = cast(:id as uuid) and status in ('running', 'manual_review') and cancelled is null
    returning pg_notify('sagas', '')
"""


class Engine(Generic[Services]):
    """Runs sagas of the given kinds. Each step finds `services` on its context."""

    def __init__(
        self,
        database: AsyncEngine,
        sagas: Sequence[Saga[Services]],
        services: Services,
        *,
        lease_seconds: float = 30,
        retries: Retries | None = None,
    ) -> None:
        self.database = database
        self._sagas = {saga.kind: saga for saga in sagas}
        self._services = services
        self._retries = retries or Retries()
        self._committer = Committer(database, patience_seconds=lease_seconds)
        self._clock = Clock(database)
        self.claims = Claims(database, self._committer, self._clock, list(self._sagas), lease_seconds)
        self.observers: list[Observer] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.claims.close()
        await self._committer.close()
        await self._clock.close()

    def definition(self, kind: str) -> Saga[Services]:
        return self._sagas[kind]

    async def now(self) -> datetime:
        """The database's time. It seldom costs a round trip."""
        return await self._clock.now()

    async def start(
        self,
        saga: Saga[Services],
        saga_id: UUID | str,
        saga_input: Any = None,
        *,
        without: Sequence[str] = (),
        deadline_seconds: float | None = None,
        writes: Sequence[Write] = (),
    ) -> None:
        """Store a saga for a worker to run, with `writes` in the same transaction.

        Its list of steps, less those named in `without`, is fixed from here on. At its deadline it is
        stopped, as by `cancel`. Raises `SagaExists`, or whatever an `at_start` step raised; either way
        nothing is stored.
        """
        plan = [name for name in saga.plan if name not in without]
        lease = Lease(
            self._committer, str(uuid4()), _canonical(saga_id), saga.kind, plan, saga_input, stored=False
        )
        lease.clock_offset = await self._clock.offset()
        lease.stop_at = None if deadline_seconds is None else lease.now() + deadline_seconds
        await Driver(saga, lease, self._services, self._retries).create(writes)

    async def confirm(self, saga_id: UUID | str) -> None:
        """Wait until a failover cannot lose a saga that was found stored, and not started by the caller.

        A commit whose wait for the standby was cut short shows on the primary all the same.
        """
        await self._committer.confirm(_canonical(saga_id))

    async def run(self, saga_id: UUID | str, *, wait: bool = True) -> Status:
        """Drive one saga until it ends or needs a person, and return its status.

        With `wait=False`, return as soon as it would have to wait for a timer or another worker.
        If another worker takes it over, return the status that it then has.
        """
        saga_id = _canonical(saga_id)
        while True:
            leases, next_in = await self.claims.take(1, only=saga_id)
            if leases:
                # A task of its own keeps the saga's log fields off the caller's lines.
                try:
                    kept_its_lease = await asyncio.create_task(self.drive(leases[0]))
                except asyncio.CancelledError:
                    with suppress(DBAPIError):
                        await self.claims.give_back(leases)
                    raise
                if not kept_its_lease:
                    return (await self.view(saga_id)).status
                if leases[0].status not in ACTIVE:
                    return leases[0].status
            elif next_in is None or not wait:
                return (await self.view(saga_id)).status
            else:
                await asyncio.sleep(min(max(next_in, 0.005), _POLL_SECONDS))

    async def drive(self, lease: Lease, stopping: Callable[[], bool] = bool) -> bool:
        """Advance a claimed saga for as long as its lease is held. False if the lease went stale."""
        bind_contextvars(**{f"{lease.kind}_id": lease.id})
        driver = Driver(self._sagas[lease.kind], lease, self._services, self._retries, self.observers)
        try:
            while lease.held and not stopping():
                await driver.advance()
        except StaleLeaseError as error:
            log.warning("lease lost", error=type(error).__name__, cause=str(error))
            return False
        finally:
            self.claims.forget(lease)
        if lease.status not in ACTIVE:
            log.info("saga at rest", status=lease.status.value)
        return True

    async def at_rest(self, saga_id: UUID | str) -> SagaView:
        """Wait until workers have ended the saga, or left it to a person."""
        pause = 0.005
        while (saga := await self.view(saga_id)).status in ACTIVE:
            pause = min(pause * 1.5, 1)
            await asyncio.sleep(pause)
        return saga

    async def result(self, saga_id: UUID | str) -> Any:
        """Wait as `at_rest` does. Return the last step's result, or raise the saga's original error."""
        saga = await self.at_rest(saga_id)
        if saga.error is not None:
            raise_again(saga, saga.error)
        return saga.steps[-1].result

    async def cancel(
        self, saga_id: UUID | str, why: str = "it was cancelled", *, writes: Sequence[Write] = ()
    ) -> None:
        """Ask for the saga to be stopped and undone. Whether that came in time shows in how it ends.

        One that waits for a person is stopped if they let it go on. `writes` commit with the request, and
        so not at all if the saga has ended, is being undone, or has been asked before.
        """
        async with self.database.begin() as connection:
            values = {"id": _canonical(saga_id), "why": printable(why) or "-"}
            if (await connection.execute(text(_CANCEL), values)).rowcount:
                await write_all(connection, writes)

    async def rule(
        self,
        saga_id: UUID | str,
        updated_at: datetime,
        decide: Callable[[StepContext[Services]], Awaitable[Ruling]],
    ) -> Status:
        """Commit a person's ruling, under the fence, on a saga that is still as it was at `updated_at`.

        `decide` gathers entries and writes as a step does, but cannot checkpoint.
        """
        moved_on = NotUnderReview("it no longer waits for this decision: look at it again")
        lease = await self.claims.take_resting(_canonical(saga_id), updated_at)
        if lease is None:
            raise moved_on
        try:
            await Driver(self._sagas[lease.kind], lease, self._services, self._retries).rule(decide)
        except StaleLeaseError as error:
            raise moved_on from error
        return lease.status

    async def signal(self, saga_id: UUID | str) -> None:
        """Cut the saga's present or next wait short."""
        async with self.signalling(saga_id):
            pass

    @asynccontextmanager
    async def signalling(self, *saga_ids: UUID | str) -> AsyncIterator[AsyncConnection]:
        """A transaction for what these sagas await. The signal commits with it, so no crash parts them."""
        async with self.database.begin() as connection:
            # First, since the saga's own commits also lock it before any other row.
            await connection.execute(text(_SIGNAL), {"ids": list(map(_canonical, saga_ids))})
            yield connection

    async def signal_all(self, *, waiting_for: str) -> None:
        """Signal the sagas whose wait begins with these words."""
        async with self.database.begin() as connection:
            await connection.execute(text(_SIGNAL_ALL), {"words": waiting_for})
            await connection.execute(text("notify sagas"))

    async def view(self, saga_id: UUID | str) -> SagaView:
        saga_id = _canonical(saga_id)
        async with self.database.connect() as connection:
            views = await view_sagas(connection, [saga_id])
        if saga_id not in views:
            raise UnknownSaga(f"there is no saga {saga_id}")
        return views[saga_id]


def _canonical(saga_id: UUID | str) -> str:
    return str(saga_id if isinstance(saga_id, UUID) else UUID(saga_id))
