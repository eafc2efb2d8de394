"""Checking a recipient's account before any money is held. Messages never repeat the number."""

import re
from itertools import cycle

from corridor.errors import CorridorError


def compact(typed: str) -> str:
    """Without the spaces, dots and dashes that people group digits by."""
    return re.sub(r"[\s.-]", "", typed)


def check_account(currency: str, account: str, bank_code: str | None) -> None:
    {"MXN": _check_clabe, "NGN": _check_nuban}[currency](account, bank_code)


def _check_clabe(account: str, bank_code: str | None) -> None:
    if not re.fullmatch("[0-9]{18}", account):
        raise CorridorError("the recipient's account must be a CLABE of 18 digits")
    if not _ends_in_check_digit(account, (3, 7, 1)):
        raise CorridorError("the recipient's account is not a valid CLABE: its check digit does not match")
    if bank_code not in (None, account[:3]):
        raise CorridorError("the bank code differs from the first three digits of the recipient's CLABE")


def _check_nuban(account: str, bank_code: str | None) -> None:
    if not re.fullmatch("[0-9]{10}", account):
        raise CorridorError("the recipient's account must be a NUBAN of 10 digits")
    if bank_code is None or not re.fullmatch("[0-9]{3}|[0-9]{5,6}", bank_code):
        raise CorridorError("a naira account needs a bank code of 3, 5 or 6 digits")
    # Longer codes include wallets, whose account numbers are not known to carry a check digit.
    if len(bank_code) == 3 and not _ends_in_check_digit(bank_code + account, (3, 7, 3)):
        raise CorridorError(
            "the recipient's account is not a valid NUBAN at that bank: its check digit does not match"
        )


def _ends_in_check_digit(digits: str, weights: tuple[int, ...]) -> bool:
    total = sum(int(digit) * weight for digit, weight in zip(digits[:-1], cycle(weights)))
    return -total % 10 == int(digits[-1])
