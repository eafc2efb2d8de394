"""The books against the network: copy what is new in the journal, match, and explain what is left."""

from datetime import datetime

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from bridge.bookkeeping import Bookkeeper
from reconciliation import journal
from reconciliation.explaining import Explained, Explainer, Limits
from reconciliation.matching import pair_all, suspects

_AT_A_TIME = 2000

_PROGRESS = "select entry, line, unmatched from reconciliation_progress"
_LAST_LINE = "select coalesce(max(id), 0) from reconciliation_lines"
_DROP_UNSEALED = "delete from reconciliation_lines where id > :line"
_ADVANCE = "update reconciliation_progress set entry = :entry, line = :line, unmatched = :unmatched"


async def compare(
    connection: AsyncConnection, bookkeeper: Bookkeeper, limits: Limits, now: datetime, sealed_through: int
) -> list[Explained]:
    """In a repeatable-read transaction that began after the network was read."""
    progress = (await connection.execute(text(_PROGRESS))).one()
    await journal.copy(connection, progress.entry, sealed_through)
    last_line = await connection.scalar(text(_LAST_LINE))
    # Entries commit out of the order of their ids, so those past the seal are copied for this run only.
    await journal.copy(connection, max(progress.entry, sealed_through), journal.LAST_ENTRY)
    transactions = [*await suspects(connection, progress.line), *progress.unmatched]
    explained = await explain_all(connection, transactions, bookkeeper, limits, now, sealed_through)
    await connection.execute(text(_DROP_UNSEALED), {"line": last_line})
    values = {"entry": max(progress.entry, sealed_through), "line": last_line, "unmatched": list(explained)}
    await connection.execute(text(_ADVANCE), values)
    return [each for found in explained.values() for each in found]


async def explain_all(
    connection: AsyncConnection,
    transactions: list[str],
    bookkeeper: Bookkeeper,
    limits: Limits,
    now: datetime,
    sealed_through: int,
) -> dict[str, list[Explained]]:
    """By transaction, leaving out those that agree after all."""
    explained: dict[str, list[Explained]] = {}
    transactions = sorted(set(transactions))
    for start in range(0, len(transactions), _AT_A_TIME):
        pairings = await pair_all(connection, transactions[start : start + _AT_A_TIME])
        explainer = await Explainer.read(
            connection, pairings.values(), bookkeeper, limits, now, sealed_through
        )
        explained |= {name: found for name, each in pairings.items() if (found := explainer.explain(each))}
    return explained
