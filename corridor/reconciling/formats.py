"""A run's report as a file."""

import csv
from datetime import datetime
from typing import TextIO

from jinja2 import Environment, PackageLoader, StrictUndefined

from corridor.plain import Json
from corridor.reconciling.report import age, cover_columns
from ledger.exports import spreadsheet_text

_COLUMNS = [
    "id",
    "kind",
    "amount",
    "asset",
    "issuer",
    "since",
    "age_seconds",
    "payout",
    "transaction",
    "cause",
    "action",
]


def write_csv(report: Json, out: TextIO) -> None:
    """The open breaks. A source that was not read gets a row too, so that the file never looks clean."""
    writer = csv.DictWriter(out, _COLUMNS, extrasaction="ignore")
    writer.writeheader()
    for each in [*({"kind": "incomplete", "cause": it} for it in report["unreadable"]), *report["breaks"]]:
        writer.writerow({name: _cell(value) for name, value in each.items()})


def write_html(report: Json, out: TextIO) -> None:
    pages = Environment(
        loader=PackageLoader("corridor.reconciling", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {
        "age": age,
        "cover_columns": cover_columns,
        "time": lambda at: f"{at:%Y-%m-%d %H:%M:%S} UTC",
    }
    out.writelines(pages.get_template("report.html").generate(report=report))


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    return spreadsheet_text(value) if isinstance(value, str) else value
