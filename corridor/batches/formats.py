"""What a workbook's number format adds to a cell, or does to it. Nothing that it shows is passed over."""

import re
from functools import lru_cache

from corridor.batches.sheets import InDoubt

_TOKEN = re.compile(r'"[^"]*"|\[[^][]*]|[\\_*].|general|.', re.IGNORECASE | re.DOTALL)
_COLOUR = re.compile(r"\[(black|blue|cyan|green|magenta|red|white|yellow|color ?[0-9]+)]", re.IGNORECASE)
_US_LOCALES = ("", "409", "540a", "en-us")

# Stand-ins that no XML can hold, for the signs that have a meaning unless they are quoted.
_DIGIT, _POINT, _COMMA, _WHOLE_CELL = "\1", "\2", "\3", "\4"
_MARKS = dict.fromkeys("0#?", _DIGIT) | {".": _POINT, ",": _COMMA, "@": _WHOLE_CELL, "general": _WHOLE_CELL}
_TEXT = f"[^{_DIGIT}-{_WHOLE_CELL}]*"
_PLAIN_NUMBER = re.compile(
    f"(?P<before>{_TEXT})(?:{_WHOLE_CELL}|(?={_POINT}?{_DIGIT})"
    f"{_DIGIT}*(?:{_COMMA}{_DIGIT}+| {_DIGIT}{{3}})*(?:{_POINT}(?P<places>{_DIGIT}*))?)(?P<after>{_TEXT})"
)
_PART_OF_A_NUMBER = re.compile(r"[-\u2212()%.,]+|\d+")


@lru_cache(256)
def read_format(number_format: str) -> tuple[int | None, str]:
    """How many decimal places it shows of a positive number, unless all; and whatever it shows beside it."""
    sections = _sections(number_format or "General")
    # What is left in brackets is a condition, which may choose another section, or other numerals.
    is_plain = not any(token[0] == "[" and token[:2] != "[$" for each in sections for token in each)
    shown = _PLAIN_NUMBER.fullmatch(_shown(sections[0]))
    units = f"{shown['before'].removesuffix('+')} {shown['after']}".split() if shown else []
    if not (is_plain and shown) or any(map(_PART_OF_A_NUMBER.fullmatch, units)):
        raise InDoubt("its format shows another number than the cell holds: format it as a plain number")
    return None if _WHOLE_CELL in shown[0] else len(shown["places"] or ""), " ".join(units)


@lru_cache(256)
def changes_text(number_format: str) -> bool:
    sections = _sections(number_format)
    for_text = len(sections) > 3 or "@" in sections[-1]
    return for_text and _shown(sections[-1]).strip() != _WHOLE_CELL


def _sections(number_format: str) -> list[list[str]]:
    """For positive numbers, negative ones, zero and text. Colours are left out."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format):
        if token == ";":
            sections.append([])
        elif not _COLOUR.fullmatch(token):
            sections[-1].append(token)
    return sections


def _shown(section: list[str]) -> str:
    return "".join(_MARKS.get(token.lower()) or _literal(token) for token in section).replace("\xa0", " ")


def _literal(token: str) -> str:
    if len(token) == 1:
        return token
    if token.startswith("[$"):
        sign, _, locale = token[2:-1].partition("-")
        return f"$[{locale}]" if sign == "$" and locale.lower() not in _US_LOCALES else sign
    if token[0] == "_":  # A gap as wide as the character after it.
        return " "
    return token[1:] if token[0] in "\\*" else token[1:-1]
