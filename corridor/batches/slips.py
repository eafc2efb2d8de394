"""Slips of punctuation that leave a file well formed, but move the borders of its rows or cells."""

import re

from corridor.batches.cells import UNIT
from corridor.batches.columns import REQUIRED, Header
from corridor.batches.sheets import DELIMITERS, LONGEST_CELL, Cell, Line, has_digit, is_filled

SWALLOWED = (
    "one of its cells goes on over lines that look like rows, as when two stray quotation marks enclose "
    "them: remove the marks, or put the cell on one line"
)

_LINE_BREAK = re.compile(r"[\r\n]+")
_BEFORE_COMMA = re.compile(rf"(?:{UNIT})? ?\+?[0-9]+(?:[.'\u2019\s][0-9]{{3}})*")
_AFTER_COMMA = re.compile(rf"[0-9]{{1,3}}(?:\.[0-9]*)?\s?(?:{UNIT})?")


def swallows_rows(line: Line, delimiter: str | None, header: Header | None = None) -> bool:
    """A workbook has no delimiter, but may have been made from a CSV file with any."""
    broken = {
        at: _LINE_BREAK.split(cell)
        for at, cell in enumerate(line.cells)
        if isinstance(cell, str) and ("\n" in cell or "\r" in cell)
    }
    if not broken:
        return False
    for mark in delimiter or DELIMITERS:
        rows: list[list[Cell]] = [[]]  # As they would be without the quotation marks.
        for at, cell in enumerate(line.cells):
            if at not in broken:
                rows[-1].append(cell)
                continue
            first, *later = (each.split(mark) for each in broken[at])
            if any(sum(map(is_filled, each)) >= len(REQUIRED) for each in later):
                return True
            rows[-1] += first
            rows += ([*each] for each in later)
        if header and sum(_is_whole_row(each, header) for each in rows) > 1:
            return True
    return False


def splits_amount(line: Line, header: Header) -> bool:
    """In a file with commas. A row may leave out its last cells, so its length does not clear it."""
    at = header.places["amount"]
    pair = [str(each).strip()[:LONGEST_CELL] for each in line.cells[at : at + 2]]
    if not (len(pair) == 2 and _AFTER_COMMA.fullmatch(pair[1]) and _BEFORE_COMMA.fullmatch(pair[0])):
        return False
    rejoined = line.cells[: at + 1] + line.cells[at + 2 :]
    return len(line.cells) > header.length or _is_whole_row(rejoined, header)


def _is_whole_row(cells: list[Cell], header: Header) -> bool:
    places = [header.places[name] for name in REQUIRED]
    filled = all(at < len(cells) and is_filled(cells[at]) for at in places)
    return filled and has_digit(cells[header.places["amount"]])
