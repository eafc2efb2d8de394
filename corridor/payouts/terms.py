"""What was agreed when a payout was created. Later changes to its route do not touch it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from corridor.saga import StepContext
from ledger import Account, Asset, Kind

if TYPE_CHECKING:
    from corridor.app import Corridor

PayoutStep: TypeAlias = StepContext["Corridor"]

PARTNER = "partner.payout"


@dataclass(frozen=True)
class Terms:
    """The saga's input. It holds nothing about the recipient."""

    reference: str
    customer: str
    route: str
    asset: Asset
    amount: int
    fee: int
    currency: str
    anchor: str
    leaves_hub: bool
    deadline_seconds: float

    @classmethod
    def read(cls, stored: dict[str, Any]) -> Self:
        values: dict[str, Any] = stored | {"asset": Asset(stored["asset"])}
        return cls(**values)

    @property
    def total(self) -> int:
        return self.amount + self.fee

    def account(self, kind: Kind) -> Account:
        """This payout's account of that kind."""
        owners = {Kind.AVAILABLE: self.customer, Kind.HOLD: self.customer, Kind.ANCHOR: self.anchor}
        return Account(kind, self.asset, owners.get(kind, ""))
