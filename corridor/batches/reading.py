"""From a file's bytes to its rows, each as it was meant or else with the cause of the doubt."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from corridor.batches import cells
from corridor.batches.columns import HEADER_WITHIN, REQUIRED, Header, is_header, read_header
from corridor.batches.csv_files import csv_sheet
from corridor.batches.sheets import (
    LONGEST_CELL,
    MOST_BYTES,
    MOST_ROWS,
    Cell,
    Finding,
    InDoubt,
    Line,
    Sheet,
    Unreadable,
    has_digit,
    is_filled,
)
from corridor.batches.slips import SWALLOWED, splits_amount, swallows_rows
from corridor.errors import TooLarge

_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_MOST_UNITS = 5
_READERS: dict[str, Callable[[Cell], str]] = {
    "key": cells.code_of,
    "name": cells.name_of,
    "account": cells.code_of,
    "bank_code": cells.bank_code_of,
    "sender": cells.name_of,
}
_AMOUNTS_IN = re.compile(
    r"(?i)\b(?:amounts?|figures|values)(?: are)?(?: \w+ed| shown| given)? in ([^\s.,;:)]{1,20})"
)
_LONG_NUMBER = re.compile(rf"[1-9][0-9]{{{cells.KEPT_DIGITS - 1}}}([0-9]+)")


@dataclass(slots=True, repr=False)
class Row:
    """A cell that is in doubt is left empty."""

    number: int
    key: str = ""
    customer: str = ""
    route: str = ""
    amount: str = ""
    name: str = ""
    account: str = ""
    bank_code: str = ""
    sender: str = ""
    currency: str = ""

    @property
    def request(self) -> dict[str, Any]:
        """The fields of a `PayoutRequest`."""
        return {name: getattr(self, name) for name in (*REQUIRED, "bank_code", "sender")}


@dataclass
class Reading:
    rows: list[Row] = field(default_factory=list)
    errors: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    units: list[str] = field(default_factory=list)  # What a title says that the amounts are in.


def read_file(content: bytes) -> Reading:
    """Raises only `TooLarge`."""
    if len(content) > MOST_BYTES:
        raise TooLarge(f"a file may have at most {MOST_BYTES:,} bytes")
    reading = Reading()
    try:
        sheet, header = _find_table(_sheets(content), reading)
        reading.errors += header.errors
        reading.warnings += header.warnings
        if not header.errors:
            _read_rows(sheet, header, reading)
    except Unreadable as error:
        reading.errors.append(error.finding)
    for row in reading.rows if reading.units else ():
        row.currency = " ".join([row.currency, *reading.units[:_MOST_UNITS]]).strip()
    _find_repeated_keys(reading)
    _find_rounded_accounts(reading)
    if not (reading.rows or reading.errors):
        reading.errors.append(Finding(None, None, "the file has no rows below its header"))
    return reading


def _sheets(content: bytes) -> list[Sheet]:
    if content.startswith(_OLD_OFFICE):
        raise Unreadable("the file is an old .xls workbook, or has a password: save it as .xlsx without one")
    if content.startswith(_ZIP):
        from corridor.batches.workbooks import workbook_sheets  # Slow to import.

        return workbook_sheets(content)
    return [csv_sheet(content)]


def _find_table(sheets: list[Sheet], reading: Reading) -> tuple[Sheet, Header]:
    """Titles and notes are passed over, but nothing that is wide enough to be a payout."""
    tops = [(sheet, *_top_of(sheet)) for sheet in sheets]
    found = next(((sheet, header, above) for sheet, header, above in tops if header), None)
    if found is None:
        raise Unreadable(
            f"there is no header in the first {HEADER_WITHIN} rows: one row must name the columns "
            + ", ".join(REQUIRED)
        )
    sheet, header, above = found
    if sheet.hidden:
        raise Unreadable(f"the payouts are on the hidden sheet {sheet.name[:40]!r}: show it, or delete it")
    for other, its_header, lines in tops:
        if other is sheet or not (its_header or lines):
            continue
        if its_header or any(map(_may_be_payout, lines)):
            raise Unreadable(
                f"the sheets {sheet.name[:40]!r} and {other.name[:40]!r} may both hold payouts: "
                "save the one to pay as a file of its own"
            )
        reading.warnings.append(Finding(None, None, f"the sheet {other.name[:40]!r} is not read"))
    cause = "it is above the header, but may be a payout: move it below, or delete it"
    reading.errors += [Finding(line.number, None, cause) for line in above if _may_be_payout(line)]
    reading.errors += [
        Finding(line.number, None, SWALLOWED)
        for line in (*above, header)
        if swallows_rows(line, sheet.delimiter)
    ]
    titles = (cell[:LONGEST_CELL] for line in above for cell in line.cells if isinstance(cell, str))
    reading.units += [unit for title in titles for unit in _AMOUNTS_IN.findall(title)]
    return sheet, read_header(header)


def _top_of(sheet: Sheet) -> tuple[Line | None, list[Line]]:
    """Its header, and what comes before that."""
    above: list[Line] = []
    for line in sheet.lines:
        if is_header(line):
            return line, above
        above.append(line)
        if line.number >= HEADER_WITHIN or len(above) >= HEADER_WITHIN:
            break
    return None, above


def _may_be_payout(line: Line) -> bool:
    return sum(map(is_filled, line.cells)) >= len(REQUIRED)


def _read_rows(sheet: Sheet, header: Header, reading: Reading) -> None:
    for count, line in enumerate(sheet.lines, 1):
        if count > MOST_ROWS:
            raise TooLarge(f"a file may have at most {MOST_ROWS:,} rows: split it")
        typed = {name: line.cells[at] for name, at in header.places.items() if at < len(line.cells)}
        if swallows_rows(line, sheet.delimiter, header):
            reading.errors.append(Finding(line.number, None, SWALLOWED))
        elif not has_digit(typed.get("amount")) and is_header(line):  # Two files were joined.
            if read_header(line).places != header.places:
                raise Unreadable("it is a second header, with other columns: split the file", line.number)
        elif cause := _misshapen(line, typed, header, sheet.delimiter):
            reading.errors.append(Finding(line.number, None, cause))
        else:
            reading.rows.append(_read_row(line.number, typed, reading.errors))
    for rows, columns in sheet.merges:
        reading.errors += [
            Finding(rows.start, name, "it is merged with other cells: give each its own value")
            for name, at in header.places.items()
            if at in columns and rows.start > header.row
        ]


def _misshapen(line: Line, typed: dict[str, Cell], header: Header, delimiter: str | None) -> str | None:
    if line.hidden:
        return "the row is hidden or filtered out: show it to pay it, or else delete it"
    if not any(is_filled(typed.get(name, "")) for name in ("route", "account")):
        return "it looks like a total or a note, since it has no route and no account: delete the row"
    if any(map(is_filled, line.cells[header.width :])):
        cause = "it has more cells than the header has names"
        return f"{cause}: put a cell with {delimiter!r} in it in quotes" if delimiter else cause
    if delimiter == "," and splits_amount(line, header):
        return (
            "a comma may have split its amount in two: write the amount with a decimal point "
            "and no comma, such as 1250.00 or 50.00"
        )
    return None


def _read_row(number: int, typed: dict[str, Cell], errors: list[Finding]) -> Row:
    values, unit = {}, ""
    for column in (*REQUIRED, *(each for each in typed if each not in REQUIRED)):
        try:
            if column == "amount":
                values[column], unit = cells.amount_of(typed.get(column, ""))
            else:
                values[column] = _READERS.get(column, cells.text_of)(typed.get(column, ""))
            if not values[column] and column in REQUIRED:
                errors.append(Finding(number, column, "it is empty"))
        except InDoubt as doubt:
            errors.append(Finding(number, column, str(doubt)))
    # Each of the two must turn out to be the route's asset.
    values["currency"] = " ".join(filter(None, [values.get("currency"), unit]))
    return Row(number, **values)


def _find_repeated_keys(reading: Reading) -> None:
    first: dict[str, int] = {}
    for row in reading.rows:
        if (
            row.key
            and (seen := first.setdefault(unicodedata.normalize("NFC", row.key), row.number)) != row.number
        ):
            cause = f"row {seen} has the same key: each payout needs its own"
            reading.errors.append(Finding(row.number, "key", cause))


def _find_rounded_accounts(reading: Reading) -> None:
    """One in ten such numbers still has the right check digit, and is somebody else's account.

    But one true account in a thousand ends so too. Others that kept their last digits speak for it.
    """
    tails = [(row, long[1]) for row in reading.rows if (long := _LONG_NUMBER.fullmatch(row.account))]
    suspects = [row for row, tail in tails if not tail.strip("0")]
    findings = reading.errors if len(suspects) * 2 >= len(tails) else reading.warnings
    cause = (
        f"it has only zeros after {cells.KEPT_DIGITS} digits, as when a spreadsheet has rounded it: "
        "check it against its source, and if it is right, write it with a space in it"
    )
    findings += [Finding(row.number, "account", cause) for row in suspects]
