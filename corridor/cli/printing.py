"""Results on stdout: JSON for programs, aligned plain text for people."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

_AMOUNTS = {"amount", "fee", "available", "hold", "balance", "debit", "credit", "before", "after"}


def print_json(value: object) -> None:
    import orjson

    sys.stdout.buffer.write(orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z))
    sys.stdout.flush()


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
            return ", ".join(f"{name} {each}" for name, each in value.items() if each is not None)
    return str(value)
