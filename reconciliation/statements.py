"""An anchor's statement: a CSV file with a row for each order."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from anchors import AnchorError, Order, Stage

MOST_BYTES = 50_000_000
_MOST_TITLE_ROWS = 20

_COLUMNS = {
    "id": ("id", "order", "order_id", "transaction_id"),
    "status": ("status",),
    "amount": ("amount_in", "amount"),
}
# The words of SEP-6 and SEP-31. Any that begins with `pending` is one of theirs too.
_STAGES = {
    "completed": Stage.DELIVERED,
    "incomplete": Stage.PENDING,
    "on_hold": Stage.PENDING,
} | dict.fromkeys(("error", "refunded", "expired", "no_market", "too_small", "too_large"), Stage.FAILED)
_PLAIN = re.compile(r"[0-9]{1,15}(\.[0-9]{1,20})?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3}){1,4}\.[0-9]{1,20}")
_DECIMAL_COMMA = re.compile(r"([0-9]{1,15}|[1-9][0-9]{0,2}(\.[0-9]{3}){1,4}),[0-9]{1,20}")
_SPACED = re.compile(r"[1-9][0-9]{0,2}( [0-9]{3}){1,4}([.,][0-9]{1,20})?")
_THOUSANDS_OR_NOT = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_IN_EXPONENTS = re.compile(r"[0-9]([.,][0-9]+)?E\+[0-9]+")


class BadStatement(AnchorError):
    """The message names the file, the row and the cause."""


class Row(NamedTuple):
    number: int  # As a spreadsheet counts them.
    order: Order


def read_statement(file: Path) -> dict[str, list[Row]]:
    """By the anchor's id for the order. An id with several rows is for the caller to report."""
    with file.open("rb") as opened:
        content = opened.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise BadStatement(f"{file} is larger than {MOST_BYTES} bytes: split it")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadStatement(f"{file} is not UTF-8 text: save it as CSV UTF-8") from None
    for delimiter in ",;\t|":
        rows = _rows(file, text, delimiter)
        if header := _header(file, rows):
            return _orders(file, header, rows, decimal_comma=delimiter == ";")
    raise BadStatement(f"{file} has no header row with the columns id, status and amount")


def _rows(file: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    number = 0
    try:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        for number, cells in enumerate(reader, start=1):
            yield number, [unicodedata.normalize("NFKC", each).strip() for each in cells]
    except csv.Error as error:
        raise BadStatement(f"{file}, row {number + 1}: {error}") from None


def _header(file: Path, rows: Iterator[tuple[int, list[str]]]) -> list[str] | None:
    """The columns' names, with ours in place of their synonyms."""
    for number, cells in rows:
        names = [_word(each) for each in cells]
        found = {ours: next((it for it in theirs if it in names), None) for ours, theirs in _COLUMNS.items()}
        if all(found.values()):
            if twice := [each for each in found.values() if each and names.count(each) > 1]:
                raise BadStatement(f"{file}, row {number}: there are two columns named {twice[0]}")
            ours = {theirs: name for name, theirs in found.items()}
            return [ours.get(each, f"({each})") for each in names]
        if number > _MOST_TITLE_ROWS:
            break
    return None


def _orders(
    file: Path, header: Sequence[str], rows: Iterator[tuple[int, list[str]]], *, decimal_comma: bool
) -> dict[str, list[Row]]:
    orders: dict[str, list[Row]] = {}
    for number, cells in rows:
        row = dict.fromkeys(_COLUMNS, "") | dict(zip(header, cells, strict=False))
        is_total = not row["status"] and any(_word(each).startswith("total") for each in cells)
        if not any(cells) or is_total or _word(row["status"]) == "status":
            continue
        try:
            if any(cells[len(header) :]):
                raise ValueError("it has more cells than the header: put a value with a comma in quotes")
            if any("\n" in each and each.count(",") + each.count(";") >= len(header) - 1 for each in cells):
                raise ValueError("a quote is not closed, and takes in the rows after it")
            orders.setdefault(_id(row["id"]), []).append(Row(number, _order(row, decimal_comma)))
        except ValueError as error:
            raise BadStatement(f"{file}, row {number}: {error}") from None
    if not orders:
        raise BadStatement(f"{file} lists no orders")
    return orders


def _id(cell: str) -> str:
    order_id = cell.removeprefix("'")
    if not 0 < len(order_id) <= 200 or not order_id.isprintable():
        raise ValueError("its id is empty, longer than 200 characters, or has an invisible character in it")
    if _IN_EXPONENTS.fullmatch(order_id):
        raise ValueError(f"a spreadsheet has rounded its id to {order_id}: format that column as text")
    return order_id


def _order(row: dict[str, str], decimal_comma: bool) -> Order:
    status = _word(row["status"])
    stage = Stage.PENDING if status.startswith("pending") else _STAGES.get(status)
    if stage is None:
        raise ValueError(f"the status {row['status'][:40]!r} is not pending, nor one of {', '.join(_STAGES)}")
    if not row["amount"] and stage is Stage.DELIVERED:
        raise ValueError("it is completed, and has no amount")
    amount = _amount(row["amount"], decimal_comma) if row["amount"] else None
    return Order(stage, status, amount_in=amount, refunded=status == "refunded")


def _amount(cell: str, decimal_comma: bool) -> Decimal:
    # Spreadsheets write semicolons where the comma is the decimal mark, and a point may group digits.
    if _THOUSANDS_OR_NOT.fullmatch(cell) and (decimal_comma or "," in cell):
        raise ValueError(f"the amount {cell!r} can be read in two ways: write it like 1234.50 or 1.2340")
    if _IN_EXPONENTS.fullmatch(cell):
        raise ValueError(
            f"a spreadsheet may have rounded the amount to {cell}: format that column as a number"
        )
    if _SPACED.fullmatch(cell):
        return Decimal(cell.replace(" ", "").replace(",", "."))
    if _PLAIN.fullmatch(cell) or _GROUPED.fullmatch(cell):
        return Decimal(cell.replace(",", ""))
    if _DECIMAL_COMMA.fullmatch(cell):
        return Decimal(cell.replace(".", "").replace(",", "."))
    raise ValueError(f"the amount {cell[:40]!r} is not a plain number such as 1234.50")


def _word(cell: str) -> str:
    return "_".join(re.findall(r"\w+", cell.lower()))
