"""CSV, with whichever delimiter its header has."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress

from corridor.batches.columns import HEADER_WITHIN, known_names
from corridor.batches.sheets import DELIMITERS, Line, Sheet, Unreadable, check_extent
from corridor.errors import TooLarge

_LONGEST_LINE = 100_000
_TEXT_LINE = re.compile(r"[^\r\n]+(?:\r*\n|\r)?|\r\n?|\n")
_EXCEL_HINT = re.compile(r'"?sep=."?(?:\r\n?|\n)', re.IGNORECASE)  # Excel does not show it as a row.
_SAVE_AS = 'save it as "CSV UTF-8" or as an Excel workbook (.xlsx)'


def csv_sheet(content: bytes) -> Sheet:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Unreadable(f"the file is not text in UTF-8 (see line {line}): {_SAVE_AS}") from None
    if "\0" in text:
        raise Unreadable(f"the file is not text in UTF-8: {_SAVE_AS}")
    if hint := _EXCEL_HINT.match(text):
        text = text[hint.end() :]
    delimiter = max(DELIMITERS, key=lambda each: _names_found(text, each))
    return Sheet(_lines(text, delimiter), delimiter=delimiter)


def _names_found(text: str, delimiter: str) -> int:
    most = 0
    with suppress(Unreadable, TooLarge):
        for line in _lines(text, delimiter, strict=False, last=HEADER_WITHIN):
            most = max(most, len(known_names(line)))
    return most


def _lines(text: str, delimiter: str, *, strict: bool = True, last: int | None = None) -> Iterator[Line]:
    """Strictly, or a quotation mark that is left open would swallow the rows after it."""
    number = 0
    try:
        rows = csv.reader(_text_lines(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
        for number, cells in enumerate(rows, 1):
            filled = any(map(str.strip, cells))
            check_extent(number, len(cells) if filled else 0)
            if filled:
                yield Line(number, [*cells])
            if number == last:
                return
    except csv.Error:
        raise Unreadable(
            'a quotation mark is left open or out of place: put the whole cell in quotes, and write " as ""',
            number + 1,
        ) from None


def _text_lines(text: str) -> Iterator[str]:
    for line in _TEXT_LINE.finditer(text):
        if line.end() - line.start() > _LONGEST_LINE:
            raise TooLarge(f"a line of the file has more than {_LONGEST_LINE:,} characters")
        yield line[0]
