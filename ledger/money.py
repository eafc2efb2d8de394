"""Assets, and amounts: integers of the smallest unit inside, decimal strings outside."""

import re

from ledger.errors import InvalidAmount

DECIMALS = 7
UNIT: int = 10**DECIMALS
MAX_AMOUNT = 2**63 - 1  # Stellar's amounts are signed 64-bit integers.

_DECIMAL = re.compile(r"([0-9]{1,40})(?:\.([0-9]{1,40}))?")


class Asset(str):
    """`CODE:ISSUER`, or `XLM`. The same code from another issuer is another asset."""

    __slots__ = ()

    @property
    def code(self) -> str:
        return self.partition(":")[0]

    @property
    def issuer(self) -> str | None:
        return self.partition(":")[2] or None


XLM = Asset("XLM")


def parse_amount(text: str) -> int:
    """Read a decimal string exactly. Nothing is rounded, and nothing is guessed."""
    shown = repr(text[:50])
    match = _DECIMAL.fullmatch(text.strip())
    if match is None:
        raise InvalidAmount(f"amount {shown} is not a plain positive decimal number, such as 100 or 99.50")
    whole, fraction = match[1], (match[2] or "").rstrip("0")
    if len(fraction) > DECIMALS:
        raise InvalidAmount(f"amount {shown} has more than {DECIMALS} decimal places")
    amount = int(whole + fraction.ljust(DECIMALS, "0"))
    if amount > MAX_AMOUNT:
        raise InvalidAmount(f"amount {shown} is above Stellar's maximum of {format_amount(MAX_AMOUNT)}")
    return amount


def format_amount(amount: int) -> str:
    """Seven decimal places, as Horizon prints them."""
    whole, fraction = divmod(abs(amount), UNIT)
    return f"{'-' if amount < 0 else ''}{whole}.{fraction:0{DECIMALS}}"
