"""Reading our accounts' history from Horizon into lines, with nothing taken from the follower's table."""

import asyncio
import sys
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any, Generic, TypeVar

import orjson
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncEngine

from bridge.bookkeeping import Bookkeeper
from bridge.errors import HistoryGap, Missing, NetworkReset, RateLimited, Unavailable
from bridge.horizon import PAGE, Horizon
from bridge.provisioning import cursor_after
from bridge.records import AccountRecord, Json, LedgerHeader
from ledger import Account, Asset, Kind
from reconciliation import journal
from reconciliation.concurrency import each_of
from reconciliation.feeds import PAYMENT_TYPES, TRANSFER_EFFECTS, Reader
from reconciliation.lines import COMPANY, Line, store_lines

Answer = TypeVar("Answer")
Record = TypeVar("Record", bound=tuple[Any, ...])

_AT_ONCE = 8
_RECORDS_PER_COMMIT = 3000
_TRIES = 3
_TRIES_WHEN_LIMITED = 20
_PAUSE_SECONDS = 0.3

_FOLLOWED = """
    select first_ledger, ledger, ledger_hash,
           greatest(ledger, (select max(cursor::bigint - 1) >> 32 from stellar_feeds)) as booked_through
    from stellar_history
"""
_ACCOUNTS = """
    select address, kind, read_through, balances from (
        select account as address, kind from stellar_feeds union all select account, 'channels' from channels
    ) ours left join reconciliation_accounts using (address)
"""
_ADVANCE = """
    insert into reconciliation_accounts values (:address, :through, :balances)
    on conflict (address) do update set read_through = :through, balances = :balances
"""
_FORGET = """
    delete from reconciliation_lines where address = :address
      and position >= cast(:after as bigint) + 1 << 32 and position < cast(:through as bigint) + 1 << 32
"""


class _Lagging(Unavailable):
    """One of Horizon's lists is behind another."""


@dataclass(frozen=True)
class Holdings:
    """What our accounts held at the close of one ledger. The lines reach exactly that far."""

    ledger: LedgerHeader
    balances: dict[Account, int]


@dataclass
class _Place:
    reader: Reader
    read_through: int
    balances: Counter[str] | None  # At that ledger, if known.
    stored_through: int  # By earlier runs. A full run reads from further back, and replaces their lines.


class _Feed(Generic[Record]):
    """One list, a page at a time. A record begins with its position."""

    def __init__(self, ask: Callable[[str], Awaitable[list[tuple[str, Record]]]], after_ledger: int) -> None:
        self._ask = ask
        self._cursor = cursor_after(after_ledger)
        self.records: deque[Record] = deque()
        self.whole_through = after_ledger

    async def read_on(self) -> None:
        page = await self._ask(self._cursor)
        self.records += (record for _, record in page)
        if len(page) < PAGE:
            self.whole_through = sys.maxsize
        else:
            self._cursor, last = page[-1]
            self.whole_through = (last[0] >> 32) - 1

    def take_through(self, ledger: int) -> list[Record]:
        taken = []
        while self.records and self.records[0][0] >> 32 <= ledger:
            taken.append(self.records.popleft())
        return taken


class NetworkReading:
    """One run's reading. It commits as it goes, so the next run takes up where an interrupted one stopped."""

    def __init__(
        self, database: AsyncEngine, horizon: Horizon, bookkeeper: Bookkeeper, on_lines: Callable[[int], None]
    ) -> None:
        self._database = database
        self._horizon = horizon
        self._bookkeeper = bookkeeper
        self._on_lines = on_lines
        self._elder_ledger = self._first_ledger = 0

    async def read(self, *, full: bool) -> Holdings:
        """Read through a ledger that has all that was booked before this call."""
        async with self._database.connect() as connection:
            followed = (await connection.execute(text(_FOLLOWED))).one_or_none()
        if followed is None:
            raise Unavailable("the database follows no treasury yet: run `corridor init`")
        await _patiently(self._horizon.check_network)
        self._elder_ledger = (await _patiently(self._horizon.root)).elder_ledger
        self._first_ledger = followed.first_ledger
        places = await self._places(full)
        stated = await _patiently(partial(self._latest_ledger, followed))
        balances: Counter[Account] = Counter()

        async def read_one(place: _Place) -> None:
            for asset, amount in (await self._read_account(place, stated.sequence)).items():
                balances[Account(place.reader.kind, Asset(asset))] += amount

        await each_of(places, read_one, at_once=_AT_ONCE)
        return Holdings(stated, dict(balances))

    async def last_ledger_by(self, moment: datetime, latest: LedgerHeader) -> LedgerHeader:
        """Horizon cannot look a ledger up by its time, so this bisects."""
        if latest.closed_at <= moment:
            return latest
        found = await _patiently(partial(self._horizon.ledger, max(self._first_ledger, self._elder_ledger)))
        if found.closed_at > moment:
            raise HistoryGap(f"the history that can be read begins at {found.closed_at:%Y-%m-%d %H:%M:%S}Z")
        too_late = latest.sequence
        while too_late - found.sequence > 1:
            middle = await _patiently(partial(self._horizon.ledger, (found.sequence + too_late) // 2))
            found, too_late = (middle, too_late) if middle.closed_at <= moment else (found, middle.sequence)
        return found

    async def _latest_ledger(self, followed: Any) -> LedgerHeader:
        latest = await self._horizon.latest_ledger()
        if latest.sequence < followed.booked_through:
            raise Unavailable(f"{self._horizon.name} is behind the books, at ledger {latest.sequence}")
        still_kept = followed.ledger >= self._elder_ledger
        if still_kept and (await self._horizon.ledger(followed.ledger)).hash != followed.ledger_hash:
            raise NetworkReset(f"{self._horizon.name} has other ledgers than the books were kept by")
        return latest

    async def _places(self, full: bool) -> list[_Place]:
        # What Horizon has dropped cannot be read again, so even a full run keeps those lines.
        start = max(self._first_ledger, self._elder_ledger - 1)
        async with self._database.connect() as connection:
            opening = await journal.opening_balances(connection)
            rows = (await connection.execute(text(_ACCOUNTS))).all()
        places = []
        for address, kind, read_through, balances in rows:
            if read_through is None:
                read_through = start if kind == Kind.CHANNELS else self._first_ledger
            if read_through < start:
                raise HistoryGap(
                    f"{self._horizon.name} no longer keeps ledger {read_through + 1}: "
                    "run this once with CORRIDOR_HORIZON_URL set to a Horizon that does"
                )
            stored_through = read_through
            if full and read_through > start:
                read_through, balances = start, None
            if read_through == self._first_ledger:
                balances = {each.asset: amount for each, amount in opening.items() if each.kind == kind}
            held = None if balances is None else Counter(balances)
            places.append(_Place(Reader(address, Kind(kind)), read_through, held, stored_through))
        return places

    async def _read_account(self, place: _Place, stated: int) -> Counter[str]:
        """Store its lines through the stated ledger, and return what it held then.

        Horizon tells only today's balances, so what has moved since that ledger is taken off again.
        """
        for tries_left in reversed(range(_TRIES)):
            record, as_of = await _patiently(partial(self._account, place, stated))
            held: Counter[str] = Counter(record.balances if record else {})
            is_idle = record and record.changed_in_ledger <= place.read_through and held == place.balances
            if is_idle and place.reader.kind is Kind.CHANNELS:
                lines = []
            else:
                try:
                    lines = await self._read_history(place, record, stated, as_of)
                except _Lagging:
                    if not tries_left:
                        raise
                    await asyncio.sleep(_PAUSE_SECONDS)
                    continue
            # A lagging server ends a list early and does not say so. Only the balance gives it away.
            if place.balances is None or _after(place.balances, lines) == held or not tries_left:
                break
            await asyncio.sleep(_PAUSE_SECONDS)
        held.subtract(_after({}, [each for each in lines if each.ledger > stated]))
        await self._commit(place, [each for each in lines if each.ledger <= stated], stated, held)
        return held

    async def _account(self, place: _Place, stated: int) -> tuple[AccountRecord | None, int]:
        if place.stored_through > stated:
            raise Unavailable(f"{self._horizon.name} is behind ledger {place.stored_through}")
        record = await self._horizon.account(place.reader.address)
        as_of = record.as_of_ledger if record else (await self._horizon.latest_ledger()).sequence
        if as_of is None or as_of < stated:
            raise Unavailable(f"{self._horizon.name} does not show {place.reader.address} as it is now")
        return record, as_of

    async def _read_history(
        self, place: _Place, record: AccountRecord | None, stated: int, through: int
    ) -> list[Line]:
        """Commit all but the last stretch, and return the lines of that."""
        reader = place.reader

        def feed(name: str, read: Callable[[Json], Record], **options: str) -> _Feed[Record]:
            async def ask(cursor: str) -> list[tuple[str, Record]]:
                try:
                    return await self._horizon.history(
                        reader.address,
                        name,
                        cursor,
                        lambda each: (each["paging_token"], read(each)),
                        **options,
                    )
                except Missing:
                    # Horizon forgets an account whose last activity is older than its history.
                    if record and record.changed_in_ledger >= self._elder_ledger:
                        raise
                    return []

            return _Feed(lambda cursor: _patiently(partial(ask, cursor)), place.read_through)

        paid = feed("payments", reader.payment, join="transactions")
        charged = feed("transactions", reader.transaction, include_failed="true")
        effects = feed("effects", reader.effect)
        feeds: list[_Feed[Any]] = [effects, paid, charged]

        async def take(ledger: int) -> list[Line]:
            lines = reader.lines(
                paid.take_through(ledger), charged.take_through(ledger), effects.take_through(ledger)
            )
            for operation in {each.position for each in lines if each.type in TRANSFER_EFFECTS}:
                await self._require_no_payment(operation)
            return lines

        while (behind := min(feeds, key=lambda each: each.whole_through)).whole_through < through:
            reached = behind.whole_through
            waiting = sum(len(each.records) for each in feeds)
            if waiting >= _RECORDS_PER_COMMIT and place.read_through < reached < stated:
                lines = await take(reached)
                held = None if place.balances is None else _after(place.balances, lines)
                await self._commit(place, lines, reached, held)
            await behind.read_on()
        return await take(through)

    async def _require_no_payment(self, operation: int) -> None:
        """A payment's effect would make the balance fit, with a line that has no party and another name."""
        with suppress(Missing):
            if await _patiently(partial(self._horizon.operation_type, operation)) not in PAYMENT_TYPES:
                return
        raise _Lagging(
            f"{self._horizon.name} shows the effects of operation {operation}, but not its payment"
        )

    async def _commit(
        self, place: _Place, lines: Sequence[Line], through: int, balances: Counter[str] | None
    ) -> None:
        after, replaces = place.read_through, place.read_through < place.stored_through
        if replaces:  # Horizon may have dropped more since the run began, and a page would not say so.
            dropped_through = (await _patiently(self._horizon.root)).elder_ledger - 1
            after = max(after, min(dropped_through, place.stored_through))
            lines = [each for each in lines if each.ledger > after]
        stretch = {"address": place.reader.address, "after": after, "through": through}
        async with self._database.begin() as connection:
            if ids := {each.to_id for each in lines if each.to_id}:
                owners = {
                    **await self._bookkeeper.owners(connection, ids),
                    self._bookkeeper.company_id: COMPANY,
                }
                lines = [replace(it, customer=owners.get(it.to_id)) if it.to_id else it for it in lines]
            if replaces:
                await connection.execute(text(_FORGET), stretch)
            await store_lines(connection, lines)
            if through >= place.stored_through:
                stored = None if balances is None else orjson.dumps(balances, option=orjson.OPT_NON_STR_KEYS)
                await connection.execute(text(_ADVANCE), stretch | {"balances": stored and stored.decode()})
        place.read_through, place.balances = through, balances
        self._on_lines(len(lines))


def _after(balances: Mapping[str, int], lines: Sequence[Line]) -> Counter[str]:
    moved = Counter(balances)
    for each in lines:
        moved[each.asset] += each.amount
    return moved


async def _patiently(ask: Callable[[], Awaitable[Answer]]) -> Answer:
    tries = 0
    while True:
        tries += 1
        try:
            return await ask()
        except Unavailable as error:
            limited = isinstance(error, RateLimited)
            if tries >= (_TRIES_WHEN_LIMITED if limited else _TRIES):
                raise
            await asyncio.sleep(error.retry_seconds if limited else _PAUSE_SECONDS * tries)
