"""The one write path: lock the accounts, decide entry by entry, append what passed."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from psycopg.errors import UniqueViolation
from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import AsyncConnection

from ledger.accounts import CUSTOMER_KINDS, Account, Kind
from ledger.batching import query
from ledger.entries import Entry
from ledger.errors import HoldClosed, InsufficientFunds, InvalidEntry, KeyConflict, LedgerError, Tombstoned
from ledger.money import format_amount


class Booking(NamedTuple):
    """The result of an entry. A replay is given the first one again."""

    id: int
    key: str


async def post(connection: AsyncConnection, entries: Sequence[Entry]) -> list[Booking]:
    """Book all of the entries in the caller's transaction, or raise a `LedgerError` and book none."""
    try:
        (result,) = await post_each(connection, [entries])
    except IntegrityError as error:
        # Equal entries queue on their accounts' locks, so whoever won this race had other accounts.
        if isinstance(error.orig, UniqueViolation):
            raise KeyConflict("the key was just used for a different entry") from error
        raise
    if isinstance(result, LedgerError):
        raise result
    return result


async def post_each(
    connection: AsyncConnection, lists: Sequence[Sequence[Entry]]
) -> list[list[Booking] | LedgerError]:
    """`post` for many callers in two statements. One list's refusal leaves the others booked."""
    entries = [entry for each in lists for entry in each]
    if not entries:
        return [[] for _ in lists]
    places = _places(entries)
    locked = await query(
        connection,
        "select ledger_lock(%s, %s, %s)",
        [tuple(account) for account in places],
        [entry.key for entry in entries],
        [entry.closes for entry in entries if entry.closes is not None],
    )
    books = _LockedBooks(list(places), locked)
    refusals = [books.admit(each) for each in lists]
    ids = books.entry_ids
    if books.admitted:
        rows = _rows(books.admitted, places)
        ids |= await query(
            connection, "select ledger_append(%s, %s, %s)", rows, locked["ids"], locked["booked_at"]
        )
    return [
        refusal or [Booking(ids[entry.key], entry.key) for entry in each]
        for each, refusal in zip(lists, refusals, strict=True)
    ]


def laid_out(entries: Sequence[Entry]) -> tuple[list[tuple[object, ...]], list[tuple[object, ...]]]:
    """The arguments of `ledger_append_new`, for a caller that books them within a statement of its own."""
    places = _places(entries)
    return [tuple(account) for account in places], _rows(entries, places)


async def tombstone(connection: AsyncConnection, key: str) -> Booking | None:
    """Make sure that no entry is ever booked under `key`. If one already was, return it instead."""
    entry_id = await query(connection, "select ledger_tombstone(%s::jsonb #>> '{}')::text", key)
    return None if entry_id is None else Booking(entry_id, key)


class _Content(NamedTuple):
    """What must match for a key's second use to be a replay. The first `happened_at` stands."""

    kind: str
    reference: str
    closes: str | None
    postings: dict[int, int]  # By account id; empty for a tombstone.


class _LockedBooks:
    """The locked accounts and the keys that matter, as they will be once `admitted` is appended."""

    def __init__(self, accounts: list[Account], locked: dict[str, Any]) -> None:
        self.admitted: list[Entry] = []
        self.entry_ids: dict[str, int] = {}
        self._account_ids: dict[Account, int] = dict(zip(accounts, locked["ids"], strict=True))
        self._balances = dict(zip(accounts, map(int, locked["balances"]), strict=True))
        self._contents: dict[str, _Content] = {}
        self._closed: set[str] = set(locked["closed"])
        for entry_id, key, kind, reference, closes, account_ids, amounts in locked["entries"]:
            self.entry_ids[key] = entry_id
            self._contents[key] = _Content(
                kind, reference, closes, dict(zip(account_ids, amounts, strict=True))
            )

    def admit(self, entries: Sequence[Entry]) -> LedgerError | None:
        """Take all of the entries, or take none and say why."""
        applied: list[Entry] = []
        try:
            for entry in entries:
                postings = {self._account_ids[account]: amount for account, amount in entry.postings.items()}
                content = _Content(entry.kind, entry.reference, entry.closes, postings)
                if not self._is_replay(entry, content):
                    self._check_hold(entry)
                    self._check_funds(entry)
                    self._apply(entry, content)
                    applied.append(entry)
        except LedgerError as refusal:
            for entry in reversed(applied):
                self._take_back(entry)
            return refusal
        return None

    def _is_replay(self, entry: Entry, content: _Content) -> bool:
        first = self._contents.get(entry.key)
        if first is None:
            return False
        if not first.postings:
            raise Tombstoned(f"key {entry.key!r} was tombstoned before this entry arrived")
        if first != content:
            raise KeyConflict(f"key {entry.key!r} was already used for a different entry")
        return True

    def _check_hold(self, entry: Entry) -> None:
        if entry.closes is None:
            return
        if entry.closes in self._closed:
            raise HoldClosed(f"hold {entry.closes!r} was already settled or released")
        opening = self._contents.get(entry.closes)
        for account, amount in entry.postings.items():
            if account.kind is not Kind.HOLD:
                continue
            if opening is None or amount < 0 or opening.postings.get(self._account_ids[account]) != -amount:
                raise InvalidEntry(f"entry {entry.key!r} does not take exactly what {entry.closes!r} holds")

    def _check_funds(self, entry: Entry) -> None:
        for account, amount in entry.postings.items():
            if account.kind in CUSTOMER_KINDS and amount > (has := -self._balances[account]):
                raise InsufficientFunds(
                    f"insufficient funds: {account.owner} has {format_amount(has)} {account.asset.code} "
                    f"{account.kind}, and {format_amount(amount)} is needed"
                )

    def _apply(self, entry: Entry, content: _Content) -> None:
        for account, amount in entry.postings.items():
            self._balances[account] += amount
        self._contents[entry.key] = content
        if entry.closes is not None:
            self._closed.add(entry.closes)
        self.admitted.append(entry)

    def _take_back(self, entry: Entry) -> None:
        for account, amount in entry.postings.items():
            self._balances[account] -= amount
        del self._contents[entry.key]
        self._closed.discard(entry.closes)
        self.admitted.pop()


def _places(entries: Sequence[Entry]) -> dict[Account, int]:
    accounts = {account: None for entry in entries for account in entry.postings}
    return {account: place for place, account in enumerate(accounts)}


def _rows(entries: Sequence[Entry], places: dict[Account, int]) -> list[tuple[object, ...]]:
    return [
        (
            entry.key,
            entry.kind,
            entry.reference,
            entry.closes,
            entry.simulated,
            entry.happened_at,
            _array(map(places.__getitem__, entry.postings)),
            _array(entry.postings.values()),
        )
        for entry in entries
    ]


def _array(numbers: Iterable[int]) -> str:
    return "{" + ",".join(map(str, numbers)) + "}"
