"""What an anchor's /info says of one asset, as far as SEP-6 and SEP-31 say the same."""

from collections.abc import Collection
from decimal import Decimal

from pydantic import Field

from anchors.interface import Method, OrderRequest, Refused
from anchors.methods import choose, usual_name
from anchors.values import Amount, Model, Word
from ledger import UNIT


class Terms(Model):
    enabled: bool = True
    min_amount: Amount | None = None
    max_amount: Amount | None = None
    funding_methods: list[Word] = Field([])

    def rails(self) -> Collection[str]:
        return self.funding_methods

    def rail_for(self, method: Method, anchor: str) -> str:
        if not (rails := self.rails()):
            return usual_name(method)
        if rail := choose(rails, method):
            return rail
        offered = ", ".join(rails)[:300]
        raise Refused(f"{anchor} pays by {offered}: set funding_method to the one that reaches {method}")

    def check_amount(self, request: OrderRequest, anchor: str) -> None:
        code, amount = request.asset.code, Decimal(request.amount) / UNIT
        if self.min_amount and amount < self.min_amount:
            raise Refused(f"{anchor} takes no less than {self.min_amount:f} {code}")
        if self.max_amount and amount > self.max_amount:
            raise Refused(f"{anchor} takes no more than {self.max_amount:f} {code}")


def is_an_exchange(request: OrderRequest) -> bool:
    """Whether the currency must be named. Paying out NGNT as NGN, or EURC as EUR, exchanges nothing."""
    return request.quote_id is not None or not request.asset.code.upper().startswith(request.currency)
