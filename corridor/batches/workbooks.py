"""Excel workbooks, a row at a time, so that a far-away cell costs nothing.

openpyxl's streaming interface drops hidden rows' marks, merges, and formulas that have no value.
Its parser sees them all, so that is used directly, though its module is private: hence the narrow pin
in pyproject.toml. Charts, names and the like are never loaded.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import IO, Any

from openpyxl.packaging.manifest import Manifest  # type: ignore[import-untyped]
from openpyxl.reader.strings import read_string_table  # type: ignore[import-untyped]
from openpyxl.reader.workbook import WorkbookParser  # type: ignore[import-untyped]
from openpyxl.styles import numbers, stylesheet  # type: ignore[import-untyped]
from openpyxl.worksheet._reader import WorkSheetParser  # type: ignore[import-untyped]
from openpyxl.worksheet.cell_range import CellRange  # type: ignore[import-untyped]
from openpyxl.xml import constants, functions  # type: ignore[import-untyped]

from corridor.batches.archives import Archive
from corridor.batches.formats import changes_text
from corridor.batches.sheets import (
    LONGEST_CELL,
    Cell,
    InDoubt,
    Line,
    Merge,
    Number,
    Sheet,
    Unreadable,
    check_extent,
    is_filled,
)
from corridor.errors import TooLarge

_ROW_TAG, _FORMULA_TAG, _TEXT_TAG, _MERGE_TAG = (
    f"{{{constants.SHEET_MAIN_NS}}}{name}" for name in ("row", "f", "si", "mergeCell")
)
_WORKBOOK_TYPES = (constants.XLSX, constants.XLSM, constants.XLTX, constants.XLTM)
# The library's copy of the accounting format lacks the semicolons between its sections.
_BUILT_IN_FORMATS = numbers.BUILTIN_FORMATS | {44: numbers.BUILTIN_FORMATS[44].replace(")_(", ");_(")}

warnings.filterwarnings("ignore", module="openpyxl")  # Of what would be lost if the workbook were saved.


class _Parser(WorkSheetParser):  # type: ignore[misc]
    def parse_cell(self, element: Any) -> dict[str, Any]:
        cell: dict[str, Any] = super().parse_cell(element)
        if cell["value"] is None and cell["data_type"] != "str" and element.find(_FORMULA_TAG) is not None:
            cell["value"] = InDoubt(
                "it is a formula whose value was not saved: open the file in a spreadsheet and save it again"
            )
        return cell


def workbook_sheets(content: bytes) -> list[Sheet]:
    with _refusing_damage():
        archive = Archive(content)
        manifest = Manifest.from_tree(functions.fromstring(archive.read(constants.ARC_CONTENT_TYPES)))
        listed = (each.PartName[1:] for each in manifest.Override if each.ContentType in _WORKBOOK_TYPES)
        index = WorkbookParser(archive, next(listed, constants.ARC_WORKBOOK), keep_links=False)
        index.parse()
        sources = [
            (each, archive.open(link.target, record=_ROW_TAG))
            for each, link in index.find_sheets()
            if "chartsheet" not in link.Type
        ]
        styles = _styles(archive)
        shared = manifest.find(constants.SHARED_STRINGS)
        texts = read_string_table(archive.open(shared.PartName[1:], record=_TEXT_TAG)) if shared else []
    sheets = []
    for each, source in sources:
        merges: list[Merge] = []
        lines = _lines(source, styles, texts, merges)
        sheets.append(Sheet(lines, each.name, each.state != "visible", merges=merges))
    return sheets


def _styles(archive: Archive) -> Any:
    try:
        content = archive.read(constants.ARC_STYLE)
    except KeyError:  # A workbook need not have any.
        return stylesheet.Stylesheet()
    return stylesheet.Stylesheet.from_tree(functions.fromstring(content))


def _lines(source: IO[bytes], styles: Any, texts: list[str], merges: list[Merge]) -> Iterator[Line]:
    formats = _BUILT_IN_FORMATS | styles.custom_formats

    @cache
    def look_of(style_id: int) -> tuple[str, bool]:
        if not (style_id or styles.cell_styles):
            return "General", False
        style = styles.cellXfs.xf[style_id]
        return formats.get(style.numFmtId, "General"), bool(style_id and styles.fonts[style.fontId].strike)

    with _refusing_damage(), source:
        parser = _Parser(source, texts, data_only=True, date_formats=styles.date_formats)
        for _, element in functions.iterparse(source):
            if element.tag == _MERGE_TAG:
                left, top, right, bottom = CellRange(element.get("ref")).bounds
                merges.append(Merge(range(top, bottom + 1), range(left - 1, right)))
            if element.tag != _ROW_TAG:
                continue
            number, found = parser.parse_row(element)
            element.clear()
            looks = parser.row_dimensions.pop(str(number), {})
            hidden = looks.get("hidden") in ("1", "true") or float(looks.get("ht", 1)) == 0
            filled = {each["column"]: each for each in found if each["value"] not in (None, "")}
            check_extent(number, width := max(filled, default=0))
            cells: list[Cell] = [""] * width
            for column, each in filled.items():
                cells[column - 1] = _cell(each["value"], *look_of(each["style_id"] or 0))
            if any(map(is_filled, cells)):
                yield Line(number, cells, hidden)


def _cell(value: object, number_format: str, struck_out: bool) -> Cell:
    if struck_out:
        return InDoubt("it is struck out: delete the row, or take the line away")
    match value:
        case str() if len(value) > LONGEST_CELL:  # One long text may stand in a million cells.
            return value[:LONGEST_CELL] + "…"
        case str() if changes_text(number_format):
            return InDoubt("its format shows other text than the cell holds: format it as plain text")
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
    except (TooLarge, Unreadable):
        raise
    except Exception:  # The library raises whatever a damaged part happens to lead to.
        raise Unreadable(
            'the file is damaged, or is no Excel workbook: save it again as .xlsx or as "CSV UTF-8"'
        ) from None
