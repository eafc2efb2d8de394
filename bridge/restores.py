"""A database that has gone back in time has forgotten payments, and envelopes that can still land.

On any sign of that the bridge goes quiet: it sends nothing and believes no cancellation. The quiet ends
once every forgotten envelope has expired, and the feed is shown to hold all that the channels have paid.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from datetime import datetime

import structlog
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncEngine

import ledger
from bridge.bookkeeping import fee_entry
from bridge.envelopes import payments_in
from bridge.errors import Unavailable
from bridge.horizon import Horizon
from bridge.records import LedgerHeader, TransactionRecord
from ledger import Kind
from ledger.batching import Write, run_alone, write_all

log = structlog.get_logger()

_AT_ONCE = 32

_BEGIN_QUIET = """
    update stellar_history set database_identity = database_identity(), quiet_until = greatest(quiet_until, (
        select max(greatest(q.since, now()) + make_interval(secs => q.seconds))
        from jsonb_to_recordset(%s) q (since timestamptz, seconds integer)
    ))
"""
# Counted from the server's start, on whichever clock makes that later: ours or the network's.
_QUIET_AFTER_START = """
    update stellar_history set server_started_at = pg_postmaster_start_time(), quiet_until = greatest(
        quiet_until,
        greatest(:closed_at, now()) - (now() - pg_postmaster_start_time()) + make_interval(secs => :seconds)
    )
"""
_END_QUIET = "update stellar_history set quiet_until = null where quiet_until = :until"
_STATE = """
    select database_identity <> database_identity(), server_started_at <> pg_postmaster_start_time(),
           server_started_at, quiet_until
    from stellar_history
"""
_CHANNELS = "select account from channels where status <> 'retired'"
_CHANNEL = """
    select greatest(sequence, surveyed), movement is not null
    from channels where account = :account
"""
_UNLISTED = """
    select hash from unnest(cast(:hashes as text[])) hash
    where not exists (select from stellar_payments where id > hash || '-' and id < hash || '.') limit 1
"""
_ADVANCE_CHANNEL = """
    update channels set surveyed = greatest(surveyed, :sequence),
        sequence = case when movement is null then greatest(sequence, :sequence) else sequence end
    where account = :account
"""


def begin_quiet(since: datetime, envelope_seconds: int) -> Write:
    log.warning("the database may have gone back in time; nothing is sent until that is safe")
    return Write(_BEGIN_QUIET, {"since": since, "seconds": envelope_seconds})


@dataclass
class _Survey:
    """One look at every channel. It keeps its progress, since Horizon may not allow it all in one go."""

    occasion: tuple[datetime, datetime | None]  # When the server started, and the quiet that is to end.
    ledger: int  # An answer from before this ledger is too old to count.
    passed: set[str] = field(default_factory=set)
    done: bool = False


async def vouch_for_restart(database: AsyncEngine) -> None:
    """Skip the quiet after the server's latest start. Only for who knows that no envelope has outlived it."""
    async with database.begin() as connection:
        await connection.execute(text("update stellar_history set server_started_at = default"))


class RestoreWatch:
    def __init__(self, database: AsyncEngine, horizon: Horizon, envelope_seconds: int) -> None:
        self._database = database
        self._horizon = horizon
        self.envelope_seconds = envelope_seconds
        self._survey: _Survey | None = None

    async def review(self, latest: LedgerHeader, *, before_sending: bool) -> None:
        """Begin or end the quiet. Call it when the feeds have just been read through `latest`."""
        ((replaced, restarted, started_at, quiet_until),) = await run_alone(self._database, _STATE)
        occasion = started_at, quiet_until
        if replaced:
            await self._begin_quiet(latest)
        elif restarted:
            # Copied files keep the database's identity, and an envelope in flight shows nowhere.
            await run_alone(
                self._database, _QUIET_AFTER_START, closed_at=latest.closed_at, seconds=self.envelope_seconds
            )
            await self.review(latest, before_sending=before_sending)
        elif quiet_until is None:
            # A machine that is put back to a snapshot gives neither sign, so each process asks the channels.
            if before_sending and not await self._all_channels(self._is_on_record, occasion, latest):
                await self._begin_quiet(latest)
        elif latest.closed_at > quiet_until:
            await self._all_channels(self._catch_up, occasion, latest)
            await run_alone(self._database, _END_QUIET, until=quiet_until)
            self._survey = _Survey((started_at, None), latest.sequence, done=True)

    async def is_quiet(self) -> bool:
        return bool(
            await run_alone(self._database, "select true from stellar_history where quiet_until is not null")
        )

    async def _begin_quiet(self, latest: LedgerHeader) -> None:
        async with self._database.begin() as connection:
            await write_all(connection, [begin_quiet(latest.closed_at, self.envelope_seconds)])

    async def _all_channels(
        self,
        passes: Callable[[str, int], Awaitable[bool]],
        occasion: tuple[datetime, datetime | None],
        latest: LedgerHeader,
    ) -> bool:
        """Whether every channel `passes`, given its sequence number on the network."""
        if self._survey is None or self._survey.occasion != occasion:
            self._survey = _Survey(occasion, latest.sequence)
        survey = self._survey

        async def look_at(account: str) -> bool:
            record = await self._horizon.account(account)
            if record is None or (record.as_of_ledger or 0) < survey.ledger:
                raise Unavailable(f"{self._horizon.name} does not show channel {account} as it is now")
            if passed := await passes(account, record.sequence):
                survey.passed.add(account)
            return passed

        if not survey.done:
            left = [
                account
                for (account,) in await run_alone(self._database, _CHANNELS)
                if account not in survey.passed
            ]
            for start in range(0, len(left), _AT_ONCE):
                results = await asyncio.gather(
                    *map(look_at, left[start : start + _AT_ONCE]), return_exceptions=True
                )
                if False in results:
                    return False
                for result in results:
                    if isinstance(result, BaseException):
                        raise result
            survey.done = True
        return True

    async def _is_on_record(self, account: str, on_network: int) -> bool:
        # Read after the network: a live worker commits its slot before the network can show it used.
        ((sequence, in_use),) = await run_alone(self._database, _CHANNEL, account=account)
        return bool(on_network <= sequence + in_use)

    async def _catch_up(self, account: str, on_network: int) -> bool:
        """Book the fees of the transactions that we forgot, once the feed is shown to hold their payments."""
        ((sequence, _),) = await run_alone(self._database, _CHANNEL, account=account)
        if on_network > sequence:
            forgotten = await self._forgotten(account, sequence, on_network)
            # Horizon's servers lag one another, and a short page of payments does not say how far it reaches.
            paid = [each.hash for each in forgotten if any(tag for _, tag in payments_in(each))]
            if await run_alone(self._database, _UNLISTED, hashes=paid):
                raise Unavailable(f"{self._horizon.name} does not yet list the payments of channel {account}")
            fees = [fee_entry(each, Kind.CHANNELS) for each in forgotten if each.fee_payer == account]
            async with self._database.begin() as connection:
                await ledger.post(connection, fees)
                await connection.execute(text(_ADVANCE_CHANNEL), {"account": account, "sequence": on_network})
        return True

    async def _forgotten(self, account: str, on_record: int, on_network: int) -> list[TransactionRecord]:
        found: list[TransactionRecord] = []
        async with aclosing(self._horizon.transactions(account)) as transactions:
            async for each in transactions:
                if each.source != account or each.sequence > on_network:
                    continue
                if each.sequence != on_network - len(found):
                    break
                found.append(each)
                if each.sequence == on_record + 1:
                    return found
        raise Unavailable(f"{self._horizon.name} does not list every transaction of channel {account}")
