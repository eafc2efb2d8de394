"""What each anchor offers."""

from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Literal

from corridor.sandbox.formats import UNIT, parse_amount
from corridor.sandbox.serving import Refusal

MIN_AMOUNT = 1 * UNIT
MAX_AMOUNT = 100_000_000_000 * UNIT
LIMITS = {"min_amount": MIN_AMOUNT / UNIT, "max_amount": MAX_AMOUNT / UNIT}
FUNDING_METHOD = "bank_account"


@dataclass(frozen=True)
class Terms:
    name: str
    currency: str
    rate: Decimal  # for one USDC; made up
    bank_fields: tuple[str, ...]
    optional_fields: tuple[str, ...] = ()
    protocol: Literal["sep31", "sep6"] = "sep31"
    offers_quotes: bool = False
    leaves_hub: bool = False

    @property
    def destination_asset(self) -> str:
        return f"iso4217:{self.currency}"


MXN = Terms("mxn", "MXN", Decimal("17.25"), ("bank_account_number", "clabe_number"))
ANCHORS = (
    MXN,
    Terms("ngn", "NGN", Decimal("1550"), ("bank_account_number",), ("bank_number",), leaves_hub=True),
    Terms("eur", "EUR", Decimal("0.92"), ("bank_account_number",), protocol="sep6", offers_quotes=True),
    Terms("ngn-direct", "NGN", Decimal("1550"), ("bank_account_number", "bank_number")),
    replace(MXN, name="mxn-backup", rate=Decimal("17.20"), offers_quotes=True),
)


def requested_amount(value: object) -> int:
    try:
        # The specifications say a number, and clients send a string.
        return parse_amount(str(value))
    except ValueError as error:
        raise Refusal(str(error)) from None


def within_limits(stroops: int) -> int:
    if not MIN_AMOUNT <= stroops <= MAX_AMOUNT:
        raise Refusal(f"'amount' must be from {MIN_AMOUNT // UNIT} to {MAX_AMOUNT // UNIT}")
    return stroops
