"""Excel workbooks, a row at a time, so that a far-away cell costs nothing.

openpyxl's streaming interface drops hidden rows' marks, merges, and formulas that have no value.
Its parser sees them all, so that is used directly.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from io import BytesIO
from typing import Any
from zipfile import ZipFile, ZipInfo

from openpyxl import load_workbook  # type: ignore[import-untyped]
from openpyxl.cell.read_only import ReadOnlyCell  # type: ignore[import-untyped]
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser  # type: ignore[import-untyped]

from corridor.batches.sheets import (
    MOST_UNPACKED_BYTES,
    Cell,
    InDoubt,
    Line,
    Merge,
    Number,
    Sheet,
    Unreadable,
    check_extent,
)
from corridor.errors import TooLarge

_MOST_PARTS = 1000
_MOST_ELEMENTS = 10_000_000  # Two or three to a cell.
_MOST_OTHER_XML_BYTES = 10_000_000  # All but cells and their text is read whole, at many times its size.
_CELL_PARTS = ("xl/worksheets/", "xl/sharedstrings.xml", "xl/calcchain.xml", "xl/pivotcache/")

warnings.filterwarnings("ignore", module="openpyxl")  # Of what would be lost if the workbook were saved.


class _Parser(WorkSheetParser):  # type: ignore[misc]
    def parse_cell(self, element: Any) -> dict[str, Any]:
        cell: dict[str, Any] = super().parse_cell(element)
        if cell["value"] is None and cell["data_type"] != "str" and element.find(FORMULA_TAG) is not None:
            cell["value"] = InDoubt(
                "it is a formula whose value was not saved: open the file in a spreadsheet and save it again"
            )
        return cell


def workbook_sheets(content: bytes) -> list[Sheet]:
    with _refusing_damage(), ZipFile(BytesIO(content)) as archive:
        _check_unpacked_size(archive.infolist())
        _check_elements(archive)
        book = load_workbook(BytesIO(content), read_only=True, data_only=True, keep_links=False)
    sheets = []
    for each in book.worksheets:
        merges: list[Merge] = []
        sheets.append(Sheet(_lines(each, merges), each.title, each.sheet_state != "visible", merges=merges))
    return sheets


def _check_unpacked_size(parts: list[ZipInfo]) -> None:
    """A part cannot lie about its size: no more than it declares is ever unpacked."""
    if len(parts) > _MOST_PARTS:
        raise TooLarge(f"the workbook has more than {_MOST_PARTS:,} parts")
    sizes = [(each.filename.lower(), each.file_size) for each in parts]
    if sum(size for _, size in sizes) > MOST_UNPACKED_BYTES:
        raise TooLarge(f"the workbook unpacks to more than {MOST_UNPACKED_BYTES:,} bytes")
    other = (
        size for name, size in sizes if name.endswith((".xml", ".rels")) and not name.startswith(_CELL_PARTS)
    )
    if sum(other) > _MOST_OTHER_XML_BYTES:
        raise TooLarge(
            f"the workbook's styles and the like unpack to more than {_MOST_OTHER_XML_BYTES:,} bytes"
        )


def _check_elements(archive: ZipFile) -> None:
    """It is these that take time and memory, and a few bytes make one."""
    elements = 0
    for each in archive.infolist():
        with archive.open(each) as part:
            while chunk := part.read(1_000_000):
                elements += chunk.count(b"<") - chunk.count(b"</")
                if elements > _MOST_ELEMENTS:
                    raise TooLarge(f"the workbook has more than {_MOST_ELEMENTS:,} XML elements: split it")


def _lines(sheet: Any, merges: list[Merge]) -> Iterator[Line]:
    @cache
    def look_of(style: int) -> tuple[str, bool]:
        styled = ReadOnlyCell(sheet, 1, 1, None, style_id=style)
        return styled.number_format, bool(style and styled.font.strike)

    with _refusing_damage(), sheet._get_source() as source:
        parser = _Parser(
            source, sheet._shared_strings, data_only=True, date_formats=sheet.parent._date_formats
        )
        for number, found in parser.parse():
            hidden = parser.row_dimensions.pop(str(number), {}).get("hidden") in ("1", "true")
            filled = {each["column"]: each for each in found if each["value"] not in (None, "")}
            check_extent(number, width := max(filled, default=0))
            cells: list[Cell] = [""] * width
            for column, each in filled.items():
                cells[column - 1] = _cell(each["value"], *look_of(each["style_id"] or 0))
            if any(not isinstance(each, str) or each.strip() for each in cells):
                yield Line(number, cells, hidden)
        for each in parser.merged_cells.mergeCell if parser.merged_cells else ():
            merges.append(Merge(range(each.min_row, each.max_row + 1), range(each.min_col - 1, each.max_col)))


def _cell(value: object, number_format: str, struck_out: bool) -> Cell:
    if struck_out:
        return InDoubt("it is struck out: delete the row, or take the line away")
    match value:
        case str():
            return value.replace("_x000D_", "")  # How Excel stores the carriage return of a line break.
        case InDoubt():
            return value
        case bool():
            return InDoubt(
                "the spreadsheet holds it as TRUE or FALSE: format the column as text, and type it again"
            )
        case int() | float():
            return Number(float(value), number_format)
    return InDoubt(
        "the spreadsheet holds it as a date or a time: change the cell's format, and type it again"
    )


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except TooLarge:
        raise
    except Exception:  # The library raises whatever a damaged part happens to lead to.
        raise Unreadable(
            'the file is damaged, or is no Excel workbook: save it again as .xlsx or as "CSV UTF-8"'
        ) from None
