"""A hash chain over the journal. Sealing also closes the period: nothing can be booked in it afterwards.

Writers take no part in it. The hashes are defined here and not in the database, whose owner is the one
that they guard against; and since the owner could rebuild the whole chain, its head is to be kept elsewhere.
"""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from ledger.errors import LedgerError

_ENTRIES_PER_SEAL = 2000
_PATIENCE_SECONDS = 60
_NOTHING_CLOSED = datetime(1970, 1, 1, tzinfo=UTC)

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
# A tombstone moves nothing, and takes the clock's time even if that has been put back.
_BACKDATED = """
    select id from ledger_entries
    where id > :after and id <= :through and booked_at <= :closed_at and cardinality(accounts) > 0
    order by id limit :most
"""
_BELOW_THE_CHAIN = "select id from ledger_entries where id <= 0 order by id limit :most"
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
    closed_at, _ = await _wait_for_writers(database)
    # Those writers booked before `closed_at` and may have drawn their ids after it: they go under this seal.
    _, through = await _wait_for_writers(database)
    while True:
        async with database.begin() as connection:
            await connection.execute(text("lock table ledger_seals in share row exclusive mode"))
            last = await latest_seal(connection) or Seal(0, _NOTHING_CLOSED, 0, "")
            hashes = await _entry_hashes(connection, last.last_entry, through, _ENTRIES_PER_SEAL)
            is_last = len(hashes) < _ENTRIES_PER_SEAL  # A period closes only once all of it is sealed.
            closes = max(closed_at, last.closed_at) if is_last else last.closed_at
            place = last.number + 1, closes, max(hashes, default=last.last_entry)
            new = Seal(*place, _link(last.hash, *place, hashes))
            arrays = {"ids": _array(list(hashes)), "hashes": _array(list(hashes.values()))}
            await connection.execute(text(_APPEND), vars(new) | arrays)
        if is_last:
            return new


async def broken_seals(connection: AsyncConnection, wanted: str | None, *, most: int) -> list[str]:
    """What has changed since it was sealed, and whether the chain has lost the seal with hash `wanted`."""
    below = await connection.scalars(text(_BELOW_THE_CHAIN), {"most": most})
    faults = [f"entry {entry} was slipped in before the first entry" for entry in below]
    last = Seal(0, _NOTHING_CLOSED, 0, "")
    while row := (await connection.execute(text(_NEXT), {"number": last.number})).one_or_none():
        sealed = dict(zip(row.entry_ids, row.entry_hashes.split(), strict=False))
        if row.hash != _link(last.hash, row.number, row.closed_at, row.last_entry, sealed):
            faults.append(f"seal {row.number} was changed, or does not follow from the one before it")
        found = await _entry_hashes(connection, last.last_entry, row.last_entry, None)
        for entry in sorted({entry for entry, _ in sealed.items() ^ found.items()}):
            how = "removed" if entry not in found else "changed" if entry in sealed else "slipped in"
            faults.append(f"entry {entry} was {how} after seal {row.number}")
        faults += await _backdated(connection, last, row.last_entry, most)
        if len(faults) >= most:
            return faults[:most]
        last = Seal(*row[:4])
        wanted = None if wanted == row.hash else wanted
    faults += await _backdated(connection, last, 2**63 - 1, most)
    if wanted is not None:
        faults.append("no seal has that hash: the chain was cut short or rebuilt")
    return faults[:most]


async def _backdated(connection: AsyncConnection, closed: Seal, through: int, most: int) -> list[str]:
    """Of the entries after a seal, those that claim to be of the period that it closed."""
    values = {"after": closed.last_entry, "through": through, "closed_at": closed.closed_at, "most": most}
    return [
        f"entry {entry} was booked into the period that seal {closed.number} had closed"
        for entry in await connection.scalars(text(_BACKDATED), values)
    ]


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
