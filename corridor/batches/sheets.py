"""A file as a person sees it in their spreadsheet, whichever way it was saved. And the limits on it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from corridor.errors import TooLarge

MOST_BYTES = 50_000_000
MOST_UNPACKED_BYTES = 250_000_000
MOST_ROWS = 250_000
LAST_ROW = 1_048_576  # A spreadsheet's own. Blank rows count towards it.
MOST_COLUMNS = 200
LONGEST_CELL = 1000
DELIMITERS = ",;\t|"


class Finding(NamedTuple):
    """An error or a warning. One about the whole row has no column, and one about the file no row."""

    row: int | None
    column: str | None
    message: str


class Unreadable(Exception):
    """Nothing more can be made of the file."""

    def __init__(self, message: str, row: int | None = None) -> None:
        super().__init__(message)
        self.finding = Finding(row, None, message)


class InDoubt(Exception):
    """A cell could mean more than one thing. The message says why, and how to write it."""


class Number(NamedTuple):
    """A cell that a workbook holds as a number, with the format that it is shown in."""

    value: float
    format: str


Cell = str | Number | InDoubt


class Line(NamedTuple):
    """A row with something in it."""

    number: int
    cells: list[Cell]
    hidden: bool = False


class Merge(NamedTuple):
    rows: range
    columns: range  # From 0.


@dataclass
class Sheet:
    lines: Iterator[Line]
    name: str = ""
    hidden: bool = False
    delimiter: str | None = None
    merges: list[Merge] = field(default_factory=list)  # Known once the lines have been read.


def is_filled(cell: Cell) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def has_digit(cell: Cell | None) -> bool:
    return not isinstance(cell, str) or any(map(str.isdigit, cell[:50]))


def check_extent(row: int, columns: int) -> None:
    if row > LAST_ROW:
        raise TooLarge(f"the file goes on past row {LAST_ROW:,}")
    if columns > MOST_COLUMNS:
        raise TooLarge(f"row {row} has a cell beyond the first {MOST_COLUMNS} columns")
