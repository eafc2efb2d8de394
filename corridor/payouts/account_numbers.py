"""A recipient's account, checked and put in its one form before any money is held.

Messages never repeat the number. Each library is loaded only when its kind of account comes up.
"""

import re
from collections.abc import Callable
from itertools import cycle

from anchors import Method
from corridor.errors import CorridorError

Account = tuple[str, str | None]  # With its bank code.

_LONGEST = 200
_LONGEST_PIX_EMAIL = 77


def normalise(method: Method, country: str | None, account: str, bank_code: str | None) -> Account:
    account, bank_code = " ".join(account.split()), " ".join((bank_code or "").split())
    if len(account + bank_code) > _LONGEST:
        raise CorridorError(f"the recipient's account is longer than {_LONGEST} characters")
    if not (account + bank_code).isprintable():
        raise CorridorError("the recipient's account has a control or invisible character in it")
    try:
        return _READERS[method](account, bank_code, country)
    except CorridorError as error:
        error.code = "invalid_bank_code" if "bank code" in str(error) else "invalid_account"
        raise


def masked(account: str) -> str:
    return account[-min(4, len(account) // 2) :].rjust(len(account), "*")


def _clabe(account: str, bank_code: str, country: str | None) -> Account:
    account = _compact(account)
    if not re.fullmatch("[0-9]{18}", account):
        raise CorridorError("the recipient's account must be a CLABE of 18 digits")
    if not _ends_in_check_digit(account, (3, 7, 1)):
        raise CorridorError("the recipient's account is not a valid CLABE: its check digit does not match")
    if _compact(bank_code) not in ("", account[:3]):
        raise CorridorError("the bank code differs from the first three digits of the recipient's CLABE")
    return account, None


def _nuban(account: str, bank_code: str, country: str | None) -> Account:
    account, bank_code = _compact(account), _compact(bank_code)
    if not re.fullmatch("[0-9]{10}", account):
        raise CorridorError("the recipient's account must be a NUBAN of 10 digits")
    if not re.fullmatch("[0-9]{3}|[0-9]{5,6}", bank_code):
        raise CorridorError("a naira account needs a bank code of 3, 5 or 6 digits")
    # Longer codes include wallets, whose account numbers are not known to carry a check digit.
    if len(bank_code) == 3 and not _ends_in_check_digit(bank_code + account, (3, 7, 3)):
        raise CorridorError(
            "the recipient's account is not a valid NUBAN at that bank: its check digit does not match"
        )
    return account, bank_code


def _iban(account: str, bank_code: str, country: str | None) -> Account:
    from schwifty import BIC, IBAN, exceptions

    account = _compact(account).upper().removeprefix("IBAN").removeprefix(":")
    try:
        if not account.isascii():
            raise exceptions.InvalidStructure
        iban = IBAN(account)
    except exceptions.InvalidChecksumDigits:
        raise CorridorError(
            "the recipient's account is not a valid IBAN: its check digits do not match"
        ) from None
    except exceptions.SchwiftyException:
        raise CorridorError(
            "the recipient's account is not an IBAN of the length and form for its country"
        ) from None
    if country not in (None, iban.country_code):
        raise CorridorError(f"this route pays only to IBANs in {country}")
    try:
        return str(iban), str(BIC(_compact(bank_code))) if bank_code else None
    except exceptions.SchwiftyException:
        raise CorridorError("the bank code beside an IBAN must be a BIC of 8 or 11 characters") from None


def _pix(account: str, bank_code: str, country: str | None) -> Account:
    from validate_docbr import CNPJ, CPF

    if bank_code:
        raise CorridorError("a PIX key takes no bank code")
    key, number = account.lower(), _compact(account).replace("/", "").upper()
    if "@" in key:
        if len(key) > _LONGEST_PIX_EMAIL or not re.fullmatch(
            r"[a-z0-9.!#$&'*+/=?^_`{|}~-]+@[a-z0-9-]+(\.[a-z0-9-]+)+", key
        ):
            raise CorridorError(
                f"the recipient's PIX key is not an email address of up to {_LONGEST_PIX_EMAIL} characters"
            )
        return key, None
    if re.fullmatch("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", key):
        return key, None
    if key.startswith("+"):
        return _mobile_number(key, "BR"), None
    if key.startswith("cpf:") or re.fullmatch(r"([0-9]{3}\.){2}[0-9]{3}-[0-9]{2}", key):
        number = number.removeprefix("CPF:")
        if not (re.fullmatch("[0-9]{11}", number) and CPF().validate(number)):
            raise CorridorError(
                "the recipient's PIX key is not a valid CPF: it needs 11 digits, and its check digits"
            )
        return number, None
    if re.fullmatch("[0-9A-Z]{12}[0-9]{2}", number):
        if not CNPJ().validate(number):
            raise CorridorError("the recipient's PIX key is not a valid CNPJ: its check digits do not match")
        return number, None
    # Eleven bare digits may be either of two people's keys.
    raise CorridorError(
        "write the recipient's PIX key so that its type shows: a CPF as 000.000.000-00 or after cpf:, "
        "a phone with +55, or else a CNPJ, an email address or a random key"
    )


def _mobile_money(account: str, provider: str, country: str | None) -> Account:
    return _mobile_number(account, country), provider or None


def _mobile_number(typed: str, country: str | None) -> str:
    import phonenumbers
    from phonenumbers import PhoneNumberType

    wrong = CorridorError(f"the recipient's number is not a mobile number in {country}")
    if not re.fullmatch(r"\+?[0-9 ().-]+", typed):  # The library would dial letters, and drop an extension.
        raise wrong
    try:
        number = phonenumbers.parse(typed, country)
    except phonenumbers.NumberParseException:
        raise wrong from None
    is_mobile = phonenumbers.number_type(number) in (
        PhoneNumberType.MOBILE,
        PhoneNumberType.FIXED_LINE_OR_MOBILE,
    )
    if not (is_mobile and phonenumbers.is_valid_number_for_region(number, str(country))):
        raise wrong
    return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)


def _compact(typed: str) -> str:
    """Without the spaces, dots and dashes that people group digits by."""
    return re.sub(r"[ .-]", "", typed)


def _ends_in_check_digit(digits: str, weights: tuple[int, ...]) -> bool:
    total = sum(int(digit) * weight for digit, weight in zip(digits[:-1], cycle(weights)))
    return -total % 10 == int(digits[-1])


_READERS: dict[Method, Callable[[str, str, str | None], Account]] = {
    Method.CLABE: _clabe,
    Method.NUBAN: _nuban,
    Method.IBAN: _iban,
    Method.PIX: _pix,
    Method.MOBILE_MONEY: _mobile_money,
}
