"""Results on stdout: JSON for programs, aligned plain text for people."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from corridor.paging import Page

_AMOUNTS = {"amount", "fee", "available", "hold", "balance", "debit", "credit", "before", "after", "xlm"}
_AMOUNTS |= {"opening", "debited", "credited", "closing", "held", "books", "in_flight", "breaks", "noted"}
_AMOUNTS |= {"drift", "network", "on_stellar", "at_anchors", "bridge_payable", "owed", "surplus"}
_AMOUNTS |= {"clearing", "net"}
_MOST_LISTED = 5

TRAIL = {
    "steps": ["name", "status"],
    "transactions": ["kind", "amount", "hash"],
    "entries": ["kind", "happened_at", "debits", "credits"],
}
PAYMENT = ["id", "at", "from", "to", "asset", "amount", "memo", "booked_as"]


def print_json(value: object) -> None:
    import orjson

    sys.stdout.buffer.write(orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z))
    sys.stdout.flush()


def print_record(record: Mapping[str, Any], as_json: bool, **tables: Sequence[str]) -> None:
    """`tables` names the fields that are lists, with the columns of each."""
    if as_json:
        print_json(record)
        return
    if fields := {
        name: value for name, value in record.items() if name not in tables and value not in (None, [])
    }:
        print_fields(fields)
    for name, columns in tables.items():
        if record.get(name):
            print(f"\n{name.replace('_', ' ')}")
            print_table(record[name], columns, indent="  ")


def print_list(rows: Sequence[Mapping[str, Any]], as_json: bool, columns: Sequence[str]) -> None:
    if as_json:
        print_json(rows)
    else:
        print_table(rows, columns)


def print_page(page: "Page", as_json: bool, columns: Sequence[str]) -> None:
    """Exits 1 if a shard's rows are missing."""
    print_list(page.data, as_json, columns)
    if page.next_cursor and not as_json:
        print(f"These are the first {len(page.data):,}: a higher --limit shows more.", file=sys.stderr)
    for each in page.unreachable_shards:
        print(f"error: shard {each} cannot be reached, so its rows are missing", file=sys.stderr)
    if page.unreachable_shards:
        sys.exit(1)


def print_fields(record: Mapping[str, Any]) -> None:
    width = max(map(len, record))
    print(
        "\n".join(
            f"{name.replace('_', ' '):{width}}  {_cell(value)}"
            for name, value in record.items()
            if value is not None
        )
    )


def print_table(rows: Iterable[Mapping[str, Any]], columns: Sequence[str], *, indent: str = "") -> None:
    lines = [[name.replace("_", " ").upper() for name in columns]]
    lines += [[_cell(row[name]) for name in columns] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    layout = "  ".join(
        f"{{:{'>' if name in _AMOUNTS else '<'}{width}}}" for name, width in zip(columns, widths, strict=True)
    )
    print("\n".join(indent + layout.format(*line).rstrip() for line in lines))


def _cell(value: object) -> str:
    match value:
        case None:
            return ""
        case datetime():
            return f"{value:%Y-%m-%d %H:%M:%S}Z"
        case dict():
            return ", ".join(
                f"{name} {_cell(each)}" for name, each in value.items() if each not in (None, [], ())
            )
        case list() | tuple():
            more = f" and {len(value) - _MOST_LISTED} more" if len(value) > _MOST_LISTED else ""
            return ", ".join(map(_cell, value[:_MOST_LISTED])) + more
    shown = str(value)  # It may be a stranger's text, and a terminal obeys an escape.
    return shown if shown.isprintable() else "".join(each if each.isprintable() else "?" for each in shown)
