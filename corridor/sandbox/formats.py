"""Amounts and times as Stellar's APIs write them."""

import re
from datetime import UTC, datetime
from decimal import Decimal

UNIT = 10**7  # stroops
MAX_AMOUNT = 2**63 - 1

_AMOUNT = re.compile(r"[0-9]{1,12}(\.[0-9]{1,7})?")
_END_OF_YEAR_9999 = 253_402_300_799


def format_amount(stroops: int) -> str:
    return f"{stroops // UNIT}.{stroops % UNIT:07d}"


def parse_amount(text: str) -> int:
    stroops = int(Decimal(text) * UNIT) if _AMOUNT.fullmatch(text) else 0
    if not 0 < stroops <= MAX_AMOUNT:
        raise ValueError("an amount must be a positive number with at most seven decimals")
    return stroops


def parse_time(text: str) -> float:
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def format_time(seconds: float) -> str:
    # A time bound can be any 64-bit number, far past what a date can hold.
    moment = datetime.fromtimestamp(min(seconds, _END_OF_YEAR_9999), UTC)
    return moment.isoformat().replace("+00:00", "Z")
