"""A journal entry, checked for everything that does not depend on the books."""

from collections.abc import Mapping
from datetime import datetime

from ledger.accounts import SIMULATED_KINDS, Account, Kind
from ledger.errors import InvalidEntry
from ledger.money import MAX_AMOUNT, Asset

MAX_KEY_LENGTH = 500


class Entry:
    """One fact: debits and credits that are equal in each asset.

    An entry that credits a `hold` account opens a hold, named by the entry's key. The one entry that
    later debits it, to settle or to release, gives that key as `closes` and takes the whole hold.
    """

    __slots__ = ("closes", "happened_at", "key", "kind", "postings", "reference", "simulated")

    def __init__(
        self,
        kind: str,
        *,
        key: str,
        reference: str,
        debit: Mapping[Account, int],
        credit: Mapping[Account, int],
        closes: str | None = None,
        simulated: bool = False,
        happened_at: datetime | None = None,
    ) -> None:
        self.kind = kind
        self.key = key
        self.reference = reference
        self.closes = closes
        self.simulated = simulated
        self.happened_at = happened_at
        # Debits are positive and credits negative. A zero, such as a waived fee, is left out.
        self.postings: dict[Account, int] = {}
        for sign, side in ((1, debit), (-1, credit)):
            for account, amount in side.items():
                if type(amount) is not int or not 0 <= amount <= MAX_AMOUNT:
                    raise self._invalid(f"{amount!r} is not a whole number of units from 0 to {MAX_AMOUNT}")
                if account in self.postings:
                    raise self._invalid(f"{account.name} is both debited and credited")
                if amount:
                    self.postings[account] = sign * amount
        self._check()

    def _check(self) -> None:
        if not 0 < len(self.key) <= MAX_KEY_LENGTH:
            raise self._invalid(f"its key must have 1 to {MAX_KEY_LENGTH} characters")
        if not self.postings:
            raise self._invalid("it moves nothing")
        if self.happened_at is not None and self.happened_at.tzinfo is None:
            raise self._invalid("happened_at has no time zone")
        totals: dict[Asset, int] = {}
        holds_debited = 0
        for (kind, asset, _), amount in self.postings.items():
            totals[asset] = totals.get(asset, 0) + amount
            if (kind in SIMULATED_KINDS) != self.simulated:
                raise self._invalid("simulated entries use only sim: accounts, and real entries none")
            if kind is Kind.HOLD and amount > 0:
                holds_debited += 1
        if any(totals.values()):
            raise self._invalid("its debits and credits differ")
        if bool(holds_debited) != (self.closes is not None):
            raise self._invalid("it must name the hold that it closes when, and only when, it debits one")

    def _invalid(self, cause: str) -> InvalidEntry:
        return InvalidEntry(f"entry {self.key[:100]!r} is invalid: {cause}")
