"""Taking, keeping and giving back leases, all on the database's clock."""

import asyncio
import contextvars
import re
from collections.abc import Sequence
from datetime import datetime
from uuid import uuid4

import structlog
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.ext.asyncio import AsyncEngine

from corridor.database.clock import Clock
from corridor.saga.commits import Committer
from corridor.saga.lease import Lease, StepRecord
from corridor.saga.states import Status, StepStatus
from ledger.batching import Batcher, query

log = structlog.get_logger()

# A saga that is locked is being committed or taken over right now, so skipping it loses nothing.
_HELD = """
    select s.id from jsonb_array_elements(%s::jsonb) l
    join sagas s on s.id = (l ->> 0)::uuid and s.token = (l ->> 1)::uuid
    where s.leased for no key update of s skip locked
"""
_RENEW = f"""
    update sagas set wake_at = clock_timestamp() + make_interval(secs => %s::jsonb::float8)
    where id = any(array({_HELD}))
"""
_GIVE_BACK = f"""
    update sagas set wake_at = now(), leased = false, token = null, announced_at = null
    where id = any(array({_HELD}))
"""
_ANY_FOR_WORKERS = """
    select exists (
        select from sagas where wake_at is not null and %s::jsonb ? kind
        and (leased or wake_at <= now() or coalesce(waiting_for, '') !~ (%s::jsonb #>> '{}'))
    )::text
"""
# A process that freezes between statements is cut off by `idle_in_transaction_session_timeout`.
# One that freezes in the middle of a large request or reply counts as active, and needs this.
_EVICT_FROZEN = """
    select count(pg_terminate_backend(pid))::text from pg_stat_activity
    where (datname, usename, application_name) = (current_database(), current_user, 'corridor')
      and state = 'active' and wait_event in ('ClientRead', 'ClientWrite') and backend_xid is not null
      and query_start < clock_timestamp() - current_setting('idle_in_transaction_session_timeout')::interval
"""


class Claims:
    def __init__(
        self,
        database: AsyncEngine,
        committer: Committer,
        clock: Clock,
        kinds: Sequence[str],
        lease_seconds: float,
    ) -> None:
        self._database = database.execution_options(isolation_level="AUTOCOMMIT")
        self._committer = committer
        self._clock = clock
        self.kinds = list(kinds)
        self.lease_seconds = lease_seconds
        self._held: set[tuple[str, str]] = set()
        self._renewing: asyncio.Task[None] | None = None
        self._resting = Batcher(self._take_all_resting)

    async def take(
        self, most: int, *, most_new: int = 0, only: str | None = None
    ) -> tuple[list[Lease], float | None]:
        """Claim up to `most` sagas that are due, topping up with new work only as far as `most_new`.

        Also says in how many seconds the next one is due, if any is active.
        """
        leases, next_in = await self._claim({"most": most, "most_new": most_new, "only": only})
        self._held.update((lease.id, lease.token) for lease in leases)
        if self._held and self._renewing is None:
            self._renewing = asyncio.create_task(self._renew(), context=contextvars.Context())
        return leases, next_in

    async def take_resting(self, saga_id: str, updated_at: datetime) -> Lease | None:
        """Claim a saga that has waited for a person since `updated_at`. It is good for one commit."""
        return await self._resting.submit((saga_id, updated_at))

    async def any_for_workers(self, out_of_reach: Sequence[str] = ()) -> bool:
        """Whether any saga has neither ended, nor says that it waits for "a person" or one of these."""
        excused = "|".join(["^a person", *(rf"\m{re.escape(each)}\M" for each in out_of_reach)])
        async with self._database.connect() as connection:
            return bool(await query(connection, _ANY_FOR_WORKERS, self.kinds, excused))

    def forget(self, lease: Lease) -> None:
        """Stop renewing. If the lease was still held, it runs out."""
        self._held.discard((lease.id, lease.token))

    async def give_back(self, leases: Sequence[Lease]) -> None:
        """Let another worker have these at once, without waiting for the leases to run out."""
        async with self._database.connect() as connection:
            await query(connection, _GIVE_BACK, [(lease.id, lease.token) for lease in leases])
            await query(connection, "notify sagas")

    async def evict_frozen(self) -> None:
        """End the connections of workers that froze while holding locks."""
        async with self._database.connect() as connection:
            if evicted := await query(connection, _EVICT_FROZEN):
                log.warning("ended the connections of a frozen process", connections=evicted)

    async def close(self) -> None:
        await self._resting.close()
        if self._renewing is not None:
            self._renewing.cancel()
            await asyncio.gather(self._renewing, return_exceptions=True)
            self._renewing = None

    async def _take_all_resting(self, wanted: list[tuple[str, datetime]]) -> list[Lease | None]:
        # One ruling for each saga: under a shared token, a second would pass for a replay of the first.
        seen = dict(wanted)
        leases, _ = await self._claim({"resting": list(seen.items())})
        found = {(lease.id, seen[lease.id]): lease for lease in leases}
        return [found.pop(each, None) for each in wanted]

    async def _claim(self, wanted: dict[str, object]) -> tuple[list[Lease], float | None]:
        token = str(uuid4())
        wanted |= {"token": token, "kinds": self.kinds}
        async with self._database.connect() as connection:
            claimed = await query(connection, "select saga_claim(%s, %s)", wanted, self.lease_seconds)
        offset = self._clock.set(claimed["now"])
        leases = [
            Lease(
                self._committer,
                token,
                saga_id,
                kind,
                plan,
                saga_input,
                Status(status),
                attempts,
                error,
                {name: StepRecord(StepStatus(each), *rest) for name, each, *rest in steps or ()},
                stop_at,
                why,
                offset,
            )
            for saga_id, kind, plan, saga_input, status, attempts, error, steps, stop_at, why in claimed[
                "sagas"
            ]
        ]
        return leases, claimed["next_in"]

    async def _renew(self) -> None:
        while self._held:
            # Most sagas are let go within one interval, and need no renewal.
            before = set(self._held)
            await asyncio.sleep(self.lease_seconds / 4)
            if lasting := before & self._held:
                try:
                    async with self._database.connect() as connection:
                        await query(connection, _RENEW, self.lease_seconds, list(lasting))
                except SQLAlchemyError as error:
                    log.warning("could not renew leases", error=type(getattr(error, "orig", error)).__name__)
        self._renewing = None
