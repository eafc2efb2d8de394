"""What was agreed when a payout was created. Later changes to its route do not touch it."""

from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from anchors import Method
from corridor.saga import SagaView, StepContext
from ledger import Account, Asset, Kind

if TYPE_CHECKING:
    from corridor.app import Corridor

PayoutStep: TypeAlias = StepContext["Corridor"]

PARTNER = "partner.payout"


class Terms(NamedTuple):
    """The saga's input, beside its `key`, its `day` and `needs_approval`. Nothing about the recipient."""

    reference: str
    customer: str
    route: str
    asset: Asset
    amount: int
    fee: int
    currency: str
    method: Method
    country: str | None
    anchors: list[str]  # In the order in which they are tried.
    anchor: str  # As stored, the first. As read, the one that has its order.
    min_receive: str | None  # The price that the customer accepted.
    quote: dict[str, Any] | None  # The first anchor's, if the customer was shown one.
    leaves_hub: bool
    deadline_seconds: float
    info_seconds: float
    return_seconds: float

    @classmethod
    def of(cls, saga: PayoutStep | SagaView) -> "Terms":
        return cls.read(saga.input, partner_state(saga).get("anchor"))

    @classmethod
    def read(cls, stored: dict[str, Any], anchor: str | None = None) -> "Terms":
        typed = {"asset": Asset(stored["asset"]), "method": Method(stored["method"])}
        return cls._make(_in_order(stored | typed | {"anchor": anchor or stored["anchor"]}))

    @property
    def total(self) -> int:
        return self.amount + self.fee

    def account(self, kind: Kind) -> Account:
        """This payout's account of that kind."""
        owners = {Kind.AVAILABLE: self.customer, Kind.HOLD: self.customer, Kind.ANCHOR: self.anchor}
        return Account(kind, self.asset, owners.get(kind, ""))


_in_order = itemgetter(*Terms._fields)


def partner_state(saga: PayoutStep | SagaView) -> dict[str, Any]:
    """How things stand with the anchor. A return has a copy of its payout's."""
    state: dict[str, Any] = saga.input.get("partner") or saga.state_of(PARTNER)
    return state
