"""A database that has gone back in time has forgotten payments, and envelopes that can still land.

On any sign of that the bridge goes quiet: it sends nothing and believes no cancellation. The quiet ends
once every forgotten envelope has expired, and the feed is shown to hold all that the channels have paid.
"""

import asyncio
from contextlib import aclosing
from datetime import datetime

import structlog
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncEngine

from bridge.envelopes import payments_in
from bridge.errors import Unavailable
from bridge.horizon import Horizon
from bridge.records import AccountRecord, LedgerHeader
from ledger.batching import Write, query, write_all

log = structlog.get_logger()

_BEGIN_QUIET = """
    update stellar_history set database_identity = database_identity(), quiet_until = greatest(quiet_until, (
        select max(greatest(q.since, now()) + make_interval(secs => q.seconds))
        from jsonb_to_recordset(%s) q (since timestamptz, seconds integer)
    ))
"""
_STATE = "select database_identity <> database_identity(), quiet_until from stellar_history"
_CHANNELS = "select account, sequence, movement is not null from channels where sequence is not null"
_CATCH_UP_CHANNELS = """
    update channels c set sequence = n.sequence from jsonb_to_recordset(%s) n (account text, sequence bigint)
    where c.account = n.account and c.movement is null and c.sequence < n.sequence
"""


def begin_quiet(since: datetime, envelope_seconds: int) -> Write:
    log.warning("the database may have gone back in time; nothing is sent until that is safe")
    return Write(_BEGIN_QUIET, {"since": since, "seconds": envelope_seconds})


class RestoreWatch:
    def __init__(self, database: AsyncEngine, horizon: Horizon, envelope_seconds: int) -> None:
        self._database = database
        self._horizon = horizon
        self._envelope_seconds = envelope_seconds
        self._channels_checked = False

    async def review(self, latest: LedgerHeader, *, before_sending: bool) -> None:
        """Begin or end the quiet. Call it when the feeds have just been read through `latest`."""
        async with self._database.connect() as connection:
            replaced, quiet_until = (await connection.execute(text(_STATE))).one()
        # Copied files keep the database's identity, so each process also asks the channels, once.
        unchecked = before_sending and not self._channels_checked and quiet_until is None
        if replaced or (unchecked and await self._a_channel_is_ahead()):
            async with self._database.begin() as connection:
                await write_all(connection, [begin_quiet(latest.closed_at, self._envelope_seconds)])
        elif quiet_until is not None and latest.closed_at > quiet_until:
            await self._end_quiet(latest, quiet_until)
        self._channels_checked |= before_sending

    async def _a_channel_is_ahead(self) -> bool:
        # The network first: a live worker commits its slot before the network can show it used.
        records = await self._on_network()
        return any(
            (record := records.get(account)) and record.sequence > sequence + in_use
            for account, sequence, in_use in await self._on_record()
        )

    async def _end_quiet(self, latest: LedgerHeader, quiet_until: datetime) -> None:
        """Horizon's servers lag one another, and a short page of payments does not say how far it reaches."""
        records = await self._on_network()
        async with self._database.connect() as connection:
            cursor = await connection.scalar(text("select cursor from stellar_feeds where kind = 'treasury'"))
        sequences = []
        for account, on_record, _ in await self._on_record():
            record = records.get(account)
            if record is None or (record.as_of_ledger or 0) < latest.sequence:
                raise Unavailable(f"{self._horizon.name} does not show channel {account} as it is now")
            if await self._last_paid_in(account, on_record, record.sequence) > int(cursor) >> 32:
                raise Unavailable(f"{self._horizon.name} does not yet list the payments of channel {account}")
            sequences.append({"account": account, "sequence": record.sequence})
        async with self._database.begin() as connection:
            await query(connection, _CATCH_UP_CHANNELS, sequences)
            sql = "update stellar_history set quiet_until = null where quiet_until = :until"
            await connection.execute(text(sql), {"until": quiet_until})

    async def _last_paid_in(self, account: str, on_record: int, on_network: int) -> int:
        """The ledger of the last payment that the channel made and we forgot, or 0."""
        expected = on_network
        if expected > on_record:
            async with aclosing(self._horizon.transactions(account)) as transactions:
                async for each in transactions:
                    if each.source != account or each.sequence != expected:
                        continue
                    if each.successful and payments_in(each):
                        return each.ledger
                    if (expected := expected - 1) == on_record:
                        return 0
            raise Unavailable(f"{self._horizon.name} does not list every transaction of channel {account}")
        return 0

    async def _on_record(self) -> list[tuple[str, int, bool]]:
        async with self._database.connect() as connection:
            return [tuple(row) for row in await connection.execute(text(_CHANNELS))]

    async def _on_network(self) -> dict[str, AccountRecord | None]:
        accounts = [account for account, *_ in await self._on_record()]
        return dict(zip(accounts, await asyncio.gather(*map(self._horizon.account, accounts)), strict=True))
