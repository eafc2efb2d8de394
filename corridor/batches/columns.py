"""The header: where it is, and which column holds what."""

import re
from dataclasses import dataclass
from difflib import get_close_matches

from corridor.batches.sheets import LONGEST_CELL, Cell, Finding, Line, is_filled

REQUIRED = ("key", "customer", "route", "amount", "name", "account")
OPTIONAL = ("bank_code", "sender", "currency")
HEADER_WITHIN = 100

_BY_LETTERS = {name.replace("_", ""): name for name in (*REQUIRED, *OPTIONAL)} | {"asset": "currency"}
# A column with such a word in its name may say how much to pay, to whom, when, or whether to at all.
_TELLING = re.compile(
    r"amount|currency|sender|receive|schedul|cancel|approv"
    r"|\b(ccy|fees?|rate|quote|status|paid|pay|skip|hold|due|iban|clabe|nuban|bic|swift)\b"
    rf"|^({'|'.join(_BY_LETTERS)}) ?[0-9]+$"
)
_WORD = re.compile(r"[^\W_]+")
# Any sign may be a currency: "#" is typed for the naira, and "?" is what an old encoding leaves of one.
_WORD_OR_SIGN = re.compile(rf"""{_WORD.pattern}|[^\w\s()\[\]*:."'\-\ufeff\u200b-\u200f\u202a-\u202e\u2060]""")


@dataclass(frozen=True)
class Header:
    row: int
    places: dict[str, int]
    width: int  # Up to its last name.
    length: int  # With the empty cells after that.
    errors: list[Finding]
    warnings: list[Finding]


def known_names(line: Line) -> set[str]:
    return {name for cell in line.cells if (name := _name_of(cell))}


def is_header(line: Line) -> bool:
    return len(known_names(line)) >= 3


def read_header(line: Line) -> Header:
    places: dict[str, int] = {}
    errors, warnings = [], []
    known = known_names(line)
    absent = [name for name in OPTIONAL if name not in known]
    named = {place: cell for place, cell in enumerate(line.cells) if is_filled(cell)}
    for place, cell in named.items():
        if name := _name_of(cell):
            if places.setdefault(name, place) != place:
                errors.append(Finding(line.number, name, "there are two such columns: remove one"))
            continue
        words = _words(cell)
        if "amount" in words and "amount" not in known:
            cause = "amounts must be in the route's asset: if these are, name the column just 'amount'"
            errors.append(Finding(line.number, words[:70], cause))
        elif (
            _TELLING.search(words)
            or get_close_matches(words, absent, cutoff=0.75)
            or (words == "bank" and "bank_code" in absent)
        ):
            cause = "this column is not read, but may bear on what is paid: remove it, or rename it"
            errors.append(Finding(line.number, words[:70], cause))
        else:
            warnings.append(Finding(line.number, words[:70] or None, "this column is not read"))
    missing = f"this column is missing: the header needs {', '.join(REQUIRED)}"
    errors += [Finding(line.number, name, missing) for name in REQUIRED if name not in places]
    return Header(line.number, places, max(named) + 1, len(line.cells), errors, warnings)


def _name_of(cell: Cell) -> str | None:
    return _BY_LETTERS.get(_words(cell).replace(" ", ""))


def _words(cell: Cell) -> str:
    text = cell[:LONGEST_CELL].lower() if isinstance(cell, str) else ""
    return " ".join((_WORD_OR_SIGN if "amount" in text else _WORD).findall(text))
