"""Files to take away. Each is sent as it is read, so its size costs no memory."""

import csv
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from io import StringIO

from starlette.responses import Response, StreamingResponse

from corridor import books
from corridor.console.pages.customers import asset_of, name_of
from corridor.console.pages.payouts import filter_of
from corridor.console.visits import Pages, Visit
from corridor.database.connection import snapshot
from corridor.errors import CorridorError
from corridor.operators.audit import audit_page
from corridor.paging import Page, every_page
from corridor.payouts.views import list_payouts
from corridor.plain import Json
from corridor.reconciling.views import list_breaks
from ledger.exports import spreadsheet_text

pages = Pages()

_AT_ONCE = 1000
_AMOUNTS = {"amount", "balance"}  # Ours, and numbers even with a minus sign.
_PAYOUT = """
    id key customer route created_at status outcome asset amount fee currency delivered_amount anchor order
    reference reason
"""
_STATEMENT = "entry_id booked_at happened_at kind reference amount balance"
_AUDIT = "id at action subject person approver via proposal reason"
_BREAK = "id kind status amount asset issuer since payout transaction cause action"


@pages.get("/exports")
async def exports(visit: Visit) -> Response:
    return await visit.show("exports.html")


@pages.get("/exports/payouts")
async def payouts(visit: Visit) -> Response:
    return await _listed("payouts", _PAYOUT.split(), partial(list_payouts, visit.app, filter_of(visit)))


@pages.get("/exports/statement")
async def statement(visit: Visit) -> Response:
    read = partial(books.statement_page, visit.app, name_of(visit), asset_of(visit), **visit.period)
    return await _listed("statement", _STATEMENT.split(), read)


@pages.get("/exports/audit")
async def audit(visit: Visit) -> Response:
    return await _listed(
        "audit", _AUDIT.split(), partial(audit_page, visit.app, subject=visit.asked("subject"))
    )


@pages.get("/exports/breaks")
async def breaks(visit: Visit) -> Response:
    return await _listed("breaks", _BREAK.split(), partial(list_breaks, visit.app, "open"))


@pages.get("/exports/journal")
async def journal(visit: Visit) -> Response:
    """Through a file, so that no snapshot stays open for as long as a download takes."""
    form, number = visit.asked("format") or "csv", visit.asked("shard", most=4) or "0"
    if form not in ("csv", "beancount") or not number.isdecimal():
        raise CorridorError("the format is csv or beancount, and the shard a number")
    file = tempfile.TemporaryFile("w+", encoding="utf-8", newline="")  # noqa: SIM115
    try:
        async with snapshot(visit.app.shards.numbered(int(number)).database) as connection:
            await books.export(connection, file, form, **visit.period)
    except BaseException:
        file.close()
        raise

    def content() -> Iterator[str]:
        with file:
            file.seek(0)
            yield from iter(partial(file.read, 2**16), "")

    return download(f"journal.{form}", content())


def download(name: str, content: AsyncIterator[str] | Iterator[str]) -> Response:
    kind = "text/csv" if name.endswith(".csv") else "text/plain"
    return StreamingResponse(content, 200, {"content-disposition": f'attachment; filename="{name}"'}, kind)


async def _listed(name: str, columns: Sequence[str], read: Callable[..., Awaitable[Page]]) -> Response:
    """A shard that is down refuses the file, or breaks it off: half of it must not pass for the whole."""
    parts = every_page(read, _AT_ONCE)
    first = await anext(parts)  # Once the answer has begun, it cannot be a refusal.

    def lines(rows: list[Json]) -> str:
        return _as_csv([_cell(each, row[each]) for each in columns] for row in rows)

    async def content() -> AsyncIterator[str]:
        yield "\ufeff" + _as_csv([columns]) + lines(first)  # Without the mark, Excel would garble accents.
        async for rows in parts:
            yield lines(rows)

    return download(f"{name}.csv", content())


def _as_csv(rows: Iterable[Sequence[object]]) -> str:
    csv.writer(out := StringIO()).writerows(rows)
    return out.getvalue()


def _cell(column: str, value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    return spreadsheet_text(value) if isinstance(value, str) and column not in _AMOUNTS else value
