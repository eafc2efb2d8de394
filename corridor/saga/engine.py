"""The engine's front: start a saga, drive it, signal it, look at it."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, Generic, Self
from uuid import UUID, uuid4

import structlog
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncEngine
from structlog.contextvars import bind_contextvars

from corridor.saga.claims import Claims
from corridor.saga.commits import Committer
from corridor.saga.context import Services
from corridor.saga.definition import Saga
from corridor.saga.driver import Driver, Retries
from corridor.saga.errors import StaleLeaseError, UnknownSaga
from corridor.saga.lease import Lease
from corridor.saga.states import ACTIVE, Status
from corridor.saga.views import SagaView, view_sagas
from ledger.batching import Write

log = structlog.get_logger()

_POLL_SECONDS = 0.1

# A saga that is under way keeps the signal until it next waits, so that none is lost.
_SIGNAL = """
    update sagas set signalled = leased, wake_at = case when leased then wake_at else now() end
    where id = cast(:id as uuid) and wake_at is not null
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
        self.claims = Claims(database, self._committer, list(self._sagas), lease_seconds)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.claims.close()
        await self._committer.close()

    async def start(
        self,
        saga: Saga[Services],
        saga_id: UUID | str,
        saga_input: Any = None,
        *,
        without: Sequence[str] = (),
        writes: Sequence[Write] = (),
    ) -> None:
        """Store a saga for a worker to run, with `writes` in the same transaction.

        Its list of steps, less those named in `without`, is fixed from here on. Raises `SagaExists`,
        or whatever an `at_start` step raised; either way nothing is stored.
        """
        plan = [name for name in saga.steps if name not in without]
        lease = Lease(
            self._committer, str(uuid4()), _canonical(saga_id), saga.kind, plan, saga_input, stored=False
        )
        await Driver(saga, lease, self._services, self._retries).create(writes)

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
                if not await asyncio.create_task(self.drive(leases[0])):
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
        driver = Driver(self._sagas[lease.kind], lease, self._services, self._retries)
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

    async def signal(self, saga_id: UUID | str) -> None:
        """Cut the saga's present or next wait short."""
        async with self.database.begin() as connection:
            await connection.execute(text(_SIGNAL), {"id": _canonical(saga_id)})

    async def view(self, saga_id: UUID | str) -> SagaView:
        saga_id = _canonical(saga_id)
        async with self.database.connect() as connection:
            views = await view_sagas(connection, [saga_id])
        if saga_id not in views:
            raise UnknownSaga(f"there is no saga {saga_id}")
        return views[saga_id]


def _canonical(saga_id: UUID | str) -> str:
    return str(saga_id if isinstance(saga_id, UUID) else UUID(saga_id))
