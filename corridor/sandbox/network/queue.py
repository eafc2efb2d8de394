"""Envelopes that wait for a ledger. Like a real node's queue, it is lost on a restart."""

from collections import Counter, deque
from collections.abc import Iterable
from typing import Literal, NamedTuple

from corridor.sandbox.network.accounts import Draft
from corridor.sandbox.network.envelopes import Envelope
from corridor.sandbox.network.results import Result
from corridor.sandbox.network.rules import BASE_FEE, find_fault

_LEDGERS_QUEUED = 4
_LEDGERS_BANNED = 10
_REPLACEMENT_FACTOR = 10

# A Result is a refusal.
Admission = Literal["PENDING", "DUPLICATE", "TRY_AGAIN_LATER"] | Result


class Selection(NamedTuple):
    envelopes: list[Envelope]
    base_fee: int


class _Waiting(NamedTuple):
    envelope: Envelope
    last_chance: int  # a ledger


class Queue:
    def __init__(self) -> None:
        self._by_source: dict[str, _Waiting] = {}
        self._fees_owed: Counter[str] = Counter()
        # The envelopes that left the queue at each recent ledger.
        self._banned: deque[set[str]] = deque([set()], maxlen=_LEDGERS_BANNED)

    def admit(self, envelope: Envelope, draft: Draft, valid_until: float) -> Admission:
        if any(envelope.xdr in banned for banned in self._banned):
            return "TRY_AGAIN_LATER"
        payer = envelope.outer.source.account
        fees_owed = self._fees_owed[payer]
        if rival := self._by_source.get(envelope.source):
            if answer := _cannot_replace(rival.envelope, envelope):
                return answer
            if rival.envelope.outer.source.account == payer:
                fees_owed -= rival.envelope.outer.fee
        if fault := find_fault(envelope, draft, valid_until, fees_owed):
            return fault
        if rival:
            self._remove(rival.envelope)
        self._by_source[envelope.source] = _Waiting(envelope, draft.ledger + _LEDGERS_QUEUED - 1)
        self._fees_owed[payer] += envelope.outer.fee
        return "PENDING"

    def select(self, draft: Draft, room: int) -> Selection:
        """Fill a ledger, highest bids first. If any is left out, all pay the lowest bid that got in."""
        chosen: list[Envelope] = []
        surge = False
        for envelope, _ in sorted(self._by_source.values(), key=lambda waiting: -waiting.envelope.bid):
            if find_fault(envelope, draft, draft.close_time):
                self._ban(envelope)
            elif envelope.size > room:
                surge = True
            else:
                chosen.append(envelope)
                room -= envelope.size
        return Selection(chosen, int(chosen[-1].bid) if surge and chosen else BASE_FEE)

    def ledger_closed(self, ledger: int, applied: Iterable[Envelope]) -> None:
        self._banned.append(set())
        for envelope in applied:
            self._ban(envelope)
        for envelope, last_chance in list(self._by_source.values()):
            if last_chance <= ledger:
                self._ban(envelope)

    def _ban(self, envelope: Envelope) -> None:
        self._remove(envelope)
        self._banned[-1].add(envelope.xdr)

    def _remove(self, envelope: Envelope) -> None:
        del self._by_source[envelope.source]
        self._fees_owed[envelope.outer.source.account] -= envelope.outer.fee


def _cannot_replace(queued: Envelope, offered: Envelope) -> Admission | None:
    if offered.xdr == queued.xdr:
        return "DUPLICATE"
    if offered.sequence < queued.sequence:
        return Result("tx_bad_seq")
    if offered.fee_bump is None or offered.sequence > queued.sequence:
        return "TRY_AGAIN_LATER"
    if offered.outer.fee * queued.size < _REPLACEMENT_FACTOR * queued.outer.fee * offered.size:
        return Result("tx_insufficient_fee")
    return None
