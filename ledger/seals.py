"""A hash chain over the journal. Sealing also closes the period: nothing can be booked in it afterwards.

Writers take no part in it. The hashes are defined here and not in the database, whose owner is the one
that they guard against; and since the owner could rebuild the whole chain, its head is to be kept elsewhere.
"""

import asyncio
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from ledger.errors import LedgerError

_ENTRIES_PER_SEAL = 2000
_PATIENCE_SECONDS = 60

# Accounts go in by name, so that giving one another owner shows too.
_HASHES = """
    select e.id, left(encode(sha256(convert_to(json_build_array(
        e.id, extract(epoch from e.booked_at), extract(epoch from e.happened_at), e.simulated,
        e.key, e.kind, e.reference, e.closes, e.amounts, array(
            select (select array[a.kind, a.owner, a.asset]::text from ledger_accounts a where a.id = posted)
            from unnest(e.accounts) posted
        )
    )::text, 'UTF8')), 'hex'), 32) as hash
    from ledger_entries e where e.id > :after and e.id <= :through order by e.id limit :most
"""
# A writer holds the advisory lock from before it reads the clock, and the table's from before it draws an id.
_WRITERS = """
    select distinct virtualtransaction from pg_locks
    where database = (select oid from pg_database where datname = current_database())
      and 'ledger_entries'::regclass::oid = case
          when locktype = 'advisory' and classid = 0 then objid when mode = 'RowExclusiveLock' then relation
      end
"""
_LATEST = "select number, closed_at, last_entry, hash from ledger_seals order by number desc limit 1"
_NEXT = """
    select number, closed_at, last_entry, hash, entry_ids,
           replace(array_to_string(entry_hashes, ' '), '-', '') as entry_hashes
    from ledger_seals where number > :number order by number limit 1
"""
_APPEND = """
    insert into ledger_seals
    values (:number, :closed_at, :last_entry, cast(:ids as bigint[]), cast(:hashes as uuid[]), :hash)
"""


@dataclass(frozen=True)
class Seal:
    number: int
    closed_at: datetime
    last_entry: int
    hash: str


async def latest_seal(connection: AsyncConnection) -> Seal | None:
    row = (await connection.execute(text(_LATEST))).one_or_none()
    return None if row is None else Seal(*row)


async def seal(database: AsyncEngine) -> Seal:
    """Seal all that has been booked. No entry with an id up to the result's `last_entry` can still appear."""
    closed_at, through = await _wait_for_writers(database)
    while True:
        async with database.begin() as connection:
            await connection.execute(text("lock table ledger_seals in share row exclusive mode"))
            last = await latest_seal(connection) or Seal(0, closed_at, 0, "")
            hashes = await _entry_hashes(connection, last.last_entry, through, _ENTRIES_PER_SEAL)
            place = last.number + 1, max(closed_at, last.closed_at), max(hashes, default=last.last_entry)
            new = Seal(*place, _link(last.hash, *place, hashes))
            arrays = {"ids": _array(list(hashes)), "hashes": _array(list(hashes.values()))}
            await connection.execute(text(_APPEND), vars(new) | arrays)
        if len(hashes) < _ENTRIES_PER_SEAL:
            return new


async def broken_seals(connection: AsyncConnection, wanted: str | None, *, most: int) -> list[str]:
    """What has changed since it was sealed, and whether the chain has lost the seal with hash `wanted`."""
    faults: list[str] = []
    number, after, previous = 0, 0, ""
    while row := (await connection.execute(text(_NEXT), {"number": number})).one_or_none():
        sealed = dict(zip(row.entry_ids, row.entry_hashes.split(), strict=False))
        if row.hash != _link(previous, row.number, row.closed_at, row.last_entry, sealed):
            faults.append(f"seal {row.number} was changed, or does not follow from the one before it")
        found = await _entry_hashes(connection, after, row.last_entry, None)
        for entry in sorted({entry for entry, _ in sealed.items() ^ found.items()}):
            how = "removed" if entry not in found else "changed" if entry in sealed else "slipped in"
            faults.append(f"entry {entry} was {how} after seal {row.number}")
        if len(faults) >= most:
            return faults[:most]
        number, after, previous = row.number, row.last_entry, row.hash
        wanted = None if wanted == row.hash else wanted
    return faults + (["no seal has that hash: the chain was cut short or rebuilt"] if wanted else [])


async def _wait_for_writers(database: AsyncEngine) -> tuple[datetime, int]:
    """The time and the last entry's id, once every transaction that was writing then has ended."""
    async with database.connect() as connection:
        await connection.execution_options(isolation_level="AUTOCOMMIT")
        sql = text("select clock_timestamp(), coalesce(max(id), 0) from ledger_entries")
        now, last_entry = (await connection.execute(sql)).one()
        writers = set(await connection.scalars(text(_WRITERS)))
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                while writers:
                    await asyncio.sleep(0.01)
                    writers &= set(await connection.scalars(text(_WRITERS)))
        except TimeoutError:
            raise LedgerError(f"a transaction has held the journal for {_PATIENCE_SECONDS} s") from None
    return now, last_entry


async def _entry_hashes(
    connection: AsyncConnection, after: int, through: int, most: int | None
) -> dict[int, str]:
    rows = await connection.execute(text(_HASHES), {"after": after, "through": through, "most": most})
    return {row.id: row.hash for row in rows}


def _link(previous: str, number: int, closed_at: datetime, last_entry: int, hashes: dict[int, str]) -> str:
    entries = " ".join(f"{entry}={digest}" for entry, digest in hashes.items())
    return sha256(
        f"{previous} {number} {closed_at.timestamp():.6f} {last_entry} {entries}".encode()
    ).hexdigest()


def _array(values: list[int] | list[str]) -> str:
    return "{" + ",".join(map(str, values)) + "}"
