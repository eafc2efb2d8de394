"""What each anchor offers."""

from dataclasses import dataclass
from decimal import ROUND_DOWN, Decimal

from corridor.sandbox.formats import UNIT

MIN_AMOUNT = 1 * UNIT
MAX_AMOUNT = 100_000_000_000 * UNIT
FUNDING_METHOD = "bank_account"


@dataclass(frozen=True)
class Terms:
    name: str
    currency: str
    rate: Decimal  # for one USDC; made up
    bank_fields: tuple[str, ...]
    optional_fields: tuple[str, ...] = ()

    @property
    def destination_asset(self) -> str:
        return f"iso4217:{self.currency}"

    def amount_out(self, stroops: int) -> str:
        return str((self.rate * stroops / UNIT).quantize(Decimal("0.01"), ROUND_DOWN))


MXN = Terms("mxn", "MXN", Decimal("17.25"), ("bank_account_number", "clabe_number"))
NGN = Terms("ngn", "NGN", Decimal("1550"), ("bank_account_number",), optional_fields=("bank_number",))
