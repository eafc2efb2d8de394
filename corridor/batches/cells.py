"""What one cell means. Where it could mean two things, it is refused."""

import re
from decimal import Decimal

from corridor.batches.formats import read_format
from corridor.batches.sheets import LONGEST_CELL, Cell, InDoubt, Number

KEPT_DIGITS = 15  # A spreadsheet turns those after them into zeros.
AS_TEXT = "format the column as text, and enter it again from its source"

_PADDING = " \t\r\n\xa0\u202f\ufeff\u200b\u200e\u200f\u202a\u202c\u202d\u2060"  # As comes with pasted text.
_FAILED_FORMULA = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|SPILL!|CALC!|ERROR!|#+)")
_KEPT_AS_TEXT = re.compile(r"""="([^"]*)"|'([^']*)""")  # The two ways to keep a spreadsheet off the zeros.
_SCIENTIFIC = re.compile(r"[0-9]([.,][0-9]+E[+-]?|E\+)[0-9]+", re.IGNORECASE)
_FLOAT = re.compile(r"[0-9]+[.,]0{1,2}")
_GROUPED = re.compile(r"[0-9]{1,3}(,[0-9]{3})+(\.0+)?")

UNIT = r"[A-Za-z]{3,12}|[A-Z]{0,2}[$€£¥₦₱₹]"
_WITH_UNIT = re.compile(rf"({UNIT})? ?\+?([0-9.,][0-9.,'\u2019 ]*?) ?({UNIT})?")
_EITHER_WAY = re.compile(r"([1-9][0-9]{0,2})[.,]([0-9]{3})")
_AMOUNTS = [
    re.compile(r"(?P<whole>[0-9]+|(?=.[0-9]))([.,](?P<fraction>[0-9]+))?"),
    re.compile(
        r"(?P<whole>[1-9][0-9]{0,2}(?P<mark>[.,'\u2019 ])[0-9]{3}((?P=mark)[0-9]{3})*)"
        r"((?!(?P=mark))[.,](?P<fraction>[0-9]+))?"
    ),
]


def text_of(cell: Cell) -> str:
    if isinstance(cell, InDoubt):
        raise InDoubt(str(cell))
    if isinstance(cell, Number):
        return _digits_of(cell)
    if len(cell) > LONGEST_CELL:
        raise InDoubt(f"it has more than {LONGEST_CELL:,} characters")
    text = cell.strip(_PADDING).strip()
    if _FAILED_FORMULA.fullmatch(text):
        raise InDoubt(f"it is the spreadsheet's error {text[:10]}: correct its formula")
    return text


def name_of(cell: Cell) -> str:
    if isinstance(cell, Number):
        raise InDoubt("it is a number, and no name")
    return text_of(cell)


def code_of(cell: Cell) -> str:
    """A key, an account or a bank code: text, however much it looks like a number."""
    text = text_of(cell)
    if kept := _KEPT_AS_TEXT.fullmatch(text):
        return (kept[1] or kept[2] or "").strip()
    if _SCIENTIFIC.fullmatch(text):
        raise InDoubt(f"a spreadsheet has put it in scientific notation, which loses digits: {AS_TEXT}")
    if _FLOAT.fullmatch(text) or _GROUPED.fullmatch(text):
        raise InDoubt(f"a spreadsheet has turned it into a number, which loses leading zeros: {AS_TEXT}")
    return text


def bank_code_of(cell: Cell) -> str:
    code = code_of(cell)
    if isinstance(cell, Number) and len(code) == 5:  # Other lengths show by themselves whether one is gone.
        raise InDoubt(f"it is held as a number, so it may be a six-digit code without its zero: {AS_TEXT}")
    return code


def amount_of(cell: Cell) -> tuple[str, str]:
    """As a plain decimal, and the currency that is written beside it."""
    if isinstance(cell, Number):
        return _shown_amount(cell)
    if len(lines := text_of(cell).splitlines()) > 1:
        raise InDoubt("it has several lines, which may be several amounts: write one")
    text = " ".join("".join(lines).split())
    if not text:
        return "", ""
    if _SCIENTIFIC.fullmatch(text):
        raise InDoubt(f"{text!r} is in scientific notation, which may have lost digits: write it out")
    written = _WITH_UNIT.fullmatch(text)
    if written and not (written[1] and written[3]):
        if either := _EITHER_WAY.fullmatch(written[2]):
            whole, rest = either.groups()
            raise InDoubt(
                f"{written[2]!r} could have a decimal mark or a thousands mark: "
                f"write {whole}{rest}, or {whole}.{rest}0"
            )
        for form in _AMOUNTS:
            if parts := form.fullmatch(written[2]):
                whole = re.sub("[^0-9]", "", parts["whole"]) or "0"
                return f"{whole}.{parts['fraction'] or 0}", written[1] or written[3] or ""
    raise InDoubt(f"{text[:50]!r} is not a positive amount, such as 100 or 1234.50")


def _digits_of(cell: Number) -> str:
    if abs(cell.value) >= 10**KEPT_DIGITS:
        raise InDoubt(f"it is held as a number, of which only {KEPT_DIGITS} digits are kept: {AS_TEXT}")
    if cell.value < 0 or not cell.value.is_integer():
        raise InDoubt(f"it is held as a number with a sign or a fraction: {AS_TEXT}")
    if re.fullmatch("0+", cell.format):  # It shows the leading zeros, and so would a CSV file saved from it.
        return f"{cell.value:.0f}".zfill(len(cell.format))
    if cell.format.lower() not in ("general", "@"):
        raise InDoubt(f"it is held as a number, and shown in another form than it has: {AS_TEXT}")
    return f"{cell.value:.0f}"


def _shown_amount(cell: Number) -> tuple[str, str]:
    amount = Decimal(f"{cell.value:.{KEPT_DIGITS}g}")  # As a spreadsheet hides the noise of binary fractions.
    if not amount.is_finite() or not 0 <= amount < 10**KEPT_DIGITS:
        raise InDoubt(f"{amount} is not a positive amount of up to {KEPT_DIGITS} digits")
    places, unit = read_format(cell.format)
    if places is not None and len(f"{amount:f}".partition(".")[2]) > places:
        raise InDoubt(
            f"the cell holds {amount:f} but shows {places} decimal places: round it, or show them all"
        )
    return f"{amount:f}", unit
