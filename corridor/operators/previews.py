"""What an action would book, for a person to see before they confirm it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import orjson

from corridor.plain import Json
from ledger import Entry, format_amount

CHANGED = "what it would book has changed since it was shown: look at it again"


@dataclass(frozen=True)
class Preview:
    """Of one payout, payment or break."""

    subject: str
    entries: Sequence[Entry] = ()  # Booked with the decision.
    later: Sequence[Entry] = ()  # Booked by a worker, as each becomes true.
    seen: str = ""  # Whatever else must still be as it was.
    refusal: str | None = None

    @property
    def fingerprint(self) -> str:
        booked = [(each.key, sorted(map(str, each.postings.items()))) for each in self.entries]
        return hashlib.sha256(orjson.dumps([self.subject, self.seen, booked])).hexdigest()[:32]

    def shown(self) -> Json:
        entries = [_shown(each, "now") for each in self.entries] + [
            _shown(each, "later") for each in self.later
        ]
        return {
            "subject": self.subject,
            "entries": entries,
            "refusal": self.refusal,
            "fingerprint": self.fingerprint,
        }


def _shown(entry: Entry, when: str) -> Json:
    postings = entry.postings.items()
    return {
        "when": when,
        "kind": entry.kind,
        "simulated": entry.simulated,
        "asset": next(iter(entry.postings)).asset.code,
        "debits": {account.name: format_amount(amount) for account, amount in postings if amount > 0},
        "credits": {account.name: format_amount(-amount) for account, amount in postings if amount < 0},
    }
