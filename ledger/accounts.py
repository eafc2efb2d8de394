"""The chart of accounts."""

from enum import StrEnum
from typing import NamedTuple

from ledger.money import Asset


class Kind(StrEnum):
    TREASURY = "treasury"
    ESCROW = "escrow"
    CHANNELS = "channels"
    ANCHOR = "anchor"  # One per anchor: funded, not yet delivered.
    CLEARING = "clearing"  # Two for each shard that transfers go to or come from. Either may have any sign.
    LOSSES = "losses"
    NETWORK_FEES = "network_fees"
    SIM_FAR = "sim:far"
    SIM_ANCHOR = "sim:anchor"

    AVAILABLE = "available"  # One per customer.
    HOLD = "hold"  # One per customer.
    SUSPENSE = "suspense"
    OUTGOING = "outgoing"  # Set aside for a treasury move that has not landed yet.
    BRIDGE_PAYABLE = "bridge_payable"
    CAPITAL = "capital"
    FEES = "fees"
    SIM_SOURCE = "sim:source"


CUSTOMER_KINDS = frozenset({Kind.AVAILABLE, Kind.HOLD})
SIMULATED_KINDS = frozenset(kind for kind in Kind if kind.startswith("sim:"))
CREDIT_KINDS = CUSTOMER_KINDS | {
    Kind.SUSPENSE,
    Kind.OUTGOING,
    Kind.BRIDGE_PAYABLE,
    Kind.CAPITAL,
    Kind.FEES,
    Kind.SIM_SOURCE,
}

# Customers are covered while what is held, less what is pledged, is at least what they are owed.
HELD = (Kind.TREASURY, Kind.ESCROW, Kind.ANCHOR, Kind.CLEARING)
PLEDGED = (Kind.BRIDGE_PAYABLE, Kind.OUTGOING)  # Held, but on its way to somebody else.
OWED = (Kind.AVAILABLE, Kind.HOLD, Kind.SUSPENSE)


class Account(NamedTuple):
    """An account exists from its first entry on; nothing has to open it."""

    kind: Kind
    asset: Asset
    owner: str = ""

    @property
    def name(self) -> str:
        return f"{self.kind}:{self.owner}" if self.owner else self.kind.value

    def natural(self, debits_less_credits: int) -> int:
        """The amount as people state it: what we owe a customer is positive, as is what we hold."""
        return -debits_less_credits if self.kind in CREDIT_KINDS else debits_less_credits


def due_to(shard: int, asset: Asset) -> Account:
    return Account(Kind.CLEARING, asset, f"to-{shard}")


def due_from(shard: int, asset: Asset) -> Account:
    return Account(Kind.CLEARING, asset, f"from-{shard}")
