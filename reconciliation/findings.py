"""What a run can find: a break, or an item that explains a difference and is nobody's fault."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum


class BreakKind(StrEnum):
    MISSING_IN_BOOKS = "missing_in_books"
    MISSING_ON_NETWORK = "missing_on_network"
    DUPLICATE = "duplicate"
    WRONG_AMOUNT = "wrong_amount"
    WRONG_ASSET = "wrong_asset"
    WRONG_PARTY = "wrong_party"
    ANCHOR_DISAGREES = "anchor_disagrees"
    REFUND_WITHOUT_REVIEW = "refund_without_review"
    UNCLAIMED_DEPOSIT = "unclaimed_deposit"
    HOLD_OVERDUE = "hold_overdue"
    REVIEW_OVERDUE = "review_overdue"
    BALANCE_DRIFT = "balance_drift"
    NOT_COVERED = "not_covered"
    CLEARING_DIFFERS = "clearing_differs"
    JOURNAL_DAMAGED = "journal_damaged"


class ItemKind(StrEnum):
    IN_FLIGHT = "in_flight"
    DUST = "dust"
    FOREIGN_ASSET = "foreign_asset"
    CLAIMABLE = "claimable"


NETWORK, BOOKS = "network", "books"
STATEMENT, PAST = "statement", "as of"  # These begin a source, which goes on to name an order or a time.


def past_source(moment: datetime) -> str:
    return f"{PAST} {moment.astimezone(UTC).isoformat()}"


@dataclass(frozen=True, kw_only=True)
class Finding:
    kind: BreakKind | ItemKind
    subject: str  # With the kind, its identity from run to run.
    since: datetime
    cause: str
    action: str = ""
    fingerprint: str = ""  # In what way the sides disagree. Accepting one way accepts no other.
    source: str = BOOKS  # What has to be read to tell that its cause is gone.
    asset: str | None = None
    amount: int | None = None
    transaction: str | None = None
    reference: str | None = None
    payout: str | None = None


@dataclass
class Findings:
    found: list[Finding] = field(default_factory=list)
    read: set[str] = field(default_factory=set)  # The sources that were read in full.
    unreadable: list[str] = field(default_factory=list)  # Why each of the others was not.

    @property
    def breaks(self) -> list[Finding]:
        return [each for each in self.found if isinstance(each.kind, BreakKind)]

    @property
    def items(self) -> list[Finding]:
        return [each for each in self.found if isinstance(each.kind, ItemKind)]
