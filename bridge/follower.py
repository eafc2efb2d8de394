"""Follows the treasury's and the escrow's payments into an indexed table.

Horizon cannot search by memo, so this table is how we ask whether a reference has already moved.
"""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import structlog
from sqlalchemy import text
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

import ledger
from bridge.bookkeeping import Bookkeeper, Claim
from bridge.errors import BridgeError, HistoryGap, Missing, NetworkReset, Unavailable
from bridge.history import payments_named
from bridge.horizon import Horizon, PaymentPage
from bridge.movement import tag_of
from bridge.records import LedgerHeader, Payment, TransactionRecord
from bridge.restores import RestoreWatch
from ledger.batching import query, shared

log = structlog.get_logger()

_STALL_SECONDS = 30
# Channels stand idle from when a ledger is shown until it is noticed, so a crowd is worth more polls.
_WAITING_PER_POLL = 100
_MOST_POLLS = 8  # In one `poll_seconds`.

_POSITION = """
    select ledger, ledger_hash, closed_at, json_object_agg(account, cursor) as cursors,
           json_object_agg(account, kind) as accounts
    from stellar_history, stellar_feeds group by only_row
"""
_ADVANCE_CURSOR = "update stellar_feeds set cursor = :new where account = :account and cursor = :old"
_INSERT = """
    with inserted as (
        insert into stellar_payments select * from jsonb_populate_recordset(null::stellar_payments, %s)
        on conflict do nothing returning id
    ) select coalesce(json_agg(id), '[]')::text from inserted
"""
READ_THROUGH = """
    update stellar_history set ledger = :sequence, ledger_hash = :hash, closed_at = :closed_at
    where ledger < :sequence
"""
# Money that has come back into the treasury is left out: unbooked, it can only make us spend less.
_UNEXPLAINED = """
    select p.transaction from stellar_payments p
    join channels c on c.account = p.transaction_source
    join stellar_feeds f on f.account = p.sender
    where p.tag is not null and p.successful and p.claim is null
      and not exists (select from movements m where m.tag = p.tag and m.source_kind = f.kind)
      and p.receiver <> (select account from stellar_feeds where kind = 'treasury')
    order by p.operation limit 1
"""


@dataclass(frozen=True)
class Head:
    """The table holds every payment up to this ledger."""

    ledger: int
    closed_at: datetime
    unexplained: str | None  # A transaction through our channels that no movement accounts for.


class Follower:
    def __init__(
        self,
        database: AsyncEngine,
        horizon: Horizon,
        bookkeeper: Bookkeeper,
        *,
        poll_seconds: float,
        envelope_seconds: int,
    ) -> None:
        self._database = database
        self._horizon = horizon
        self._bookkeeper = bookkeeper
        self._poll_seconds = poll_seconds
        self._restores = RestoreWatch(database, horizon, envelope_seconds)
        self._head: Head | None = None
        self._waiting = 0
        self._readings = shared(self._read_for_all)
        self._waits = shared(self._wait_for_all)

    async def catch_up(self, *, before_sending: bool = False) -> Head:
        """Read to Horizon's head. Callers share a reading only if it began after they asked."""
        return await self._readings.submit(before_sending)

    async def past(self, ledger_sequence: int) -> Head:
        """Wait until a later ledger has been read."""
        head = self._head
        self._waiting += 1
        try:
            while head is None or head.ledger <= ledger_sequence:
                head = await self._waits.submit(ledger_sequence)
        finally:
            self._waiting -= 1
        return head

    async def until_it_has(self, transaction: TransactionRecord) -> None:
        """Wait until a transaction that pays to or from the treasury or the escrow is stored and booked."""
        head = await self.catch_up()
        while True:
            async with self._database.connect() as connection:
                if await payments_named(connection, transaction.hash):
                    return
            head = await self.past(head.ledger)  # That reading was a lagging server's.

    async def outwait_the_quiet(self) -> None:
        """Catch up, and wait until no envelope that the database may have forgotten can still land."""
        head = await self.catch_up(before_sending=True)
        while await self._restores.is_quiet():
            head = await self.past(head.ledger)

    def through(self, horizon: Horizon) -> "Follower":
        return Follower(
            self._database,
            horizon,
            self._bookkeeper,
            poll_seconds=self._poll_seconds,
            envelope_seconds=self._restores.envelope_seconds,
        )

    async def run(self, every_seconds: float) -> None:
        """Keep crediting deposits while nothing else is reading."""
        while True:
            await asyncio.sleep(every_seconds)
            try:
                await self.catch_up()
            except Unavailable as error:
                log.warning("could not follow the network", cause=str(error))
                await asyncio.sleep(error.retry_seconds)
            except SQLAlchemyError as error:
                log.warning(
                    "could not follow the network", error=type(getattr(error, "orig", error)).__name__
                )

    async def close(self) -> None:
        await self._waits.close()
        await self._readings.close()

    async def _wait_for_all(self, seen: list[int]) -> Head:
        give_up_at = time.monotonic() + _STALL_SECONDS
        while self._head is None or self._head.ledger <= min(seen):
            polls = min(max(self._waiting / _WAITING_PER_POLL, 1), _MOST_POLLS)
            await asyncio.sleep(self._poll_seconds / polls)
            if (await self._horizon.latest_ledger()).sequence > min(seen):
                await self.catch_up()
            elif time.monotonic() > give_up_at:
                raise Unavailable(f"{self._horizon.name} has shown no new ledger for {_STALL_SECONDS} s")
        return self._head

    async def _read_for_all(self, before_sending: list[bool]) -> Head:
        position = await self._position()
        # The ledger first and the payments after, so that the payments reach at least that far.
        latest = await self._horizon.latest_ledger()
        await self._check_continuity(position, latest)
        for account, cursor in position.cursors.items():
            await self._read_feed(account, cursor)
        await self._restores.review(latest, before_sending=any(before_sending))
        async with self._database.begin() as connection:
            if self._head is None:
                await self._bookkeeper.admit_foreign(connection)
            await connection.execute(text(READ_THROUGH), vars(latest))
            unexplained = await connection.scalar(text(_UNEXPLAINED))
        self._head = Head(latest.sequence, latest.closed_at, unexplained)
        return self._head

    async def read_feeds(self) -> None:
        """Store the payments that Horizon has, whether or not they continue ours. Only for a repair."""
        for account, cursor in (await self._position()).cursors.items():
            await self._read_feed(account, cursor)

    async def read_skipped(self, account: str, operation: int, payment_id: str) -> None:
        """Store and book one payment that the cursor has gone past, as if it had been read in its turn."""
        page = await self._horizon.payments(account, str(operation - 1))
        payments = [each for each in page.payments if each.id == payment_id]
        if not payments:
            raise Missing(f"{self._horizon.name} does not list payment {payment_id}")
        async with self._database.begin() as connection:
            await self._book(connection, payments)

    async def _position(self) -> Any:
        async with self._database.connect() as connection:
            position = (await connection.execute(text(_POSITION))).one_or_none()
        if position is None:
            raise Unavailable("the database follows no treasury yet: run `corridor init`")
        if position.accounts != self._bookkeeper.accounts:
            raise BridgeError("the database was not set up for this treasury and escrow")
        return position

    async def _check_continuity(self, position: Any, latest: LedgerHeader) -> None:
        name, read_through, repair = self._horizon.name, position.ledger, "run `corridor network repair`"
        if position.ledger_hash in (latest.hash, latest.previous_hash):
            return
        reset = NetworkReset(f"{name} has other ledgers than we read, as if the network was reset: {repair}")
        if latest.sequence < read_through:
            if latest.closed_at > position.closed_at:  # On one network, a lower number never closes later.
                raise reset
            raise Unavailable(f"{name} lags: it is behind ledger {read_through}")
        try:
            found = await self._horizon.ledger(read_through)
        except Missing:
            # An ascending page would skip the gap without a word.
            if (await self._horizon.root()).elder_ledger > read_through:
                raise HistoryGap(
                    f"{name} no longer keeps history back to ledger {read_through}: {repair}"
                ) from None
            raise
        if found.hash != position.ledger_hash:
            raise reset

    async def _read_feed(self, account: str, cursor: str) -> None:
        while True:
            try:
                page = await self._horizon.payments(account, cursor)
            except Missing:
                # Horizon forgets an account whose last activity is older than its history.
                record = await self._horizon.account(account)
                if record and record.changed_in_ledger < (await self._horizon.root()).elder_ledger:
                    return
                raise
            if page.cursor == cursor:
                return
            stored = await self._store(account, cursor, page)
            if not page.full and int(stored) >= int(page.cursor):
                return
            cursor = stored

    async def _store(self, account: str, cursor: str, page: PaymentPage) -> str:
        """Commit rows, credits and cursor together, unless another follower was first. Returns the cursor."""
        async with self._database.begin() as connection:
            values = {"account": account, "old": cursor, "new": page.cursor}
            if not (await connection.execute(text(_ADVANCE_CURSOR), values)).rowcount:
                sql = text("select cursor from stellar_feeds where account = :account")
                return str(await connection.scalar(sql, values))
            await self._book(connection, page.payments)
        return page.cursor

    async def _book(self, connection: AsyncConnection, payments: Sequence[Payment]) -> None:
        claims, entries = await self._bookkeeper.claim(connection, payments)
        claimed = list(zip(payments, claims, strict=True))
        rows = [self._row(payment, claim) for payment, claim in claimed]
        # A payment between our own accounts is in both feeds, and is claimed by the first.
        new = set(await query(connection, _INSERT, rows))
        entries += [claim.entry for each, claim in claimed if claim.entry and each.id in new]
        await ledger.post(connection, entries)

    def _row(self, payment: Payment, claim: Claim) -> dict[str, Any]:
        transaction = payment.transaction
        ours = payment.sender in self._bookkeeper.accounts or self._bookkeeper.names_the_company(payment)
        return vars(payment) | {
            "id": payment.id,
            "closed_at": transaction.closed_at,
            "successful": transaction.successful,
            "transaction": transaction.hash,
            "transaction_source": transaction.source,
            "transaction_sequence": transaction.sequence,
            "memo": transaction.memo,
            "tag": tag_of(payment.sender_id, transaction.memo) if ours else None,
            "claim": claim.kind,
            "claimed_by": claim.by,
        }
