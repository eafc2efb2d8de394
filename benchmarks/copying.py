"""Copies a payout's rows many times over in SQL, whatever tables and columns they are in."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from psycopg import AsyncConnection
from psycopg.sql import quote

from corridor.identities import source_id

Row = dict[str, Any]

_AT_A_TIME = 20_000
_ANY_UUID, _ANY_HASH = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", "[0-9a-f]{64}"
_SETTINGS = "set work_mem = '256MB'; set maintenance_work_mem = '1GB'; set timezone = 'UTC'; set jit = off"
_COPIES = """
    create temporary table copies (
        number integer, original integer, at timestamptz,
        id text, reference text, source text, customer text collate "C", key text, details text
    )
"""
_OWNERS = """
    insert into ledger_accounts (kind, owner, asset)
    select 'hold', owner, asset from ledger_accounts where kind = 'available' on conflict do nothing;
    create temporary table owners as
    select owner as customer, a.id as available, h.id as hold
    from ledger_accounts a join ledger_accounts h using (owner)
    where (a.kind, h.kind) = ('available', 'hold');
    create index on copies (number);
    analyze copies, owners
"""
# In the order of their making, which has a saga before its payout.
_COLUMNS = """
    select attrelid::regclass::text, json_object_agg(quote_ident(attname), format_type(atttypid, null))
    from pg_attribute join pg_class c on c.oid = attrelid
    where relkind = 'r' and relnamespace = current_schema()::regnamespace
      and attnum > 0 and not attisdropped and attidentity = '' and attgenerated = ''
    group by attrelid order by attrelid
"""
_ORIGINAL = """
    select id::text, input ->> 'reference', customer, key, details, p.created_at, s.updated_at, (
        select state -> 'instructions' ->> 'memo' from saga_steps
        where saga_id = id and name = 'partner.payout'
    ) from payouts p join sagas s using (id) where id = %s
"""
_FOREIGN_KEYS = "contype = 'f' and connamespace = current_schema()::regnamespace"
_KEYS = "contype in ('p', 'u') and conrelid = %(table)s::regclass and conname <> 'ledger_entries_key_key'"
_CONSTRAINTS = """
    select format('alter table %%s drop constraint %%I', conrelid::regclass, conname),
           format('alter table %%s add constraint %%I ', conrelid::regclass, conname)
           || pg_get_constraintdef(oid)
    from pg_constraint where
"""
_INDEXES = """
    select 'drop index ' || indexrelid::regclass, pg_get_indexdef(indexrelid) from pg_index
    where indrelid = %(table)s::regclass and indexrelid not in (select conindid from pg_constraint)
"""


@dataclass
class Original:
    id: str
    reference: str
    customer: str
    key: str
    details: str
    began_at: datetime
    ended_at: datetime
    memo: str | None
    rows: dict[str, list[Row]] = field(default_factory=dict)


class Copier:
    def __init__(self, connection: AsyncConnection[Any], spacing: timedelta) -> None:
        self._connection = connection
        self._spacing = spacing
        self._columns: dict[str, dict[str, str]] = {}
        self._accounts: dict[str, str] = {}  # The originals' customer's, and what stands in for each.

    async def read(self, payout_id: str) -> Original:
        """With every row that mentions it."""
        self._columns = dict(await self._all(_COLUMNS))
        original = Original(*(await self._all(_ORIGINAL, [payout_id]))[0])
        for table, columns in self._columns.items():
            as_text = ", ".join(f"{each}::text" for each in columns)
            sql = f"select {as_text} from {table} t where t::text ~ %s"
            rows = await self._all(sql, [f"{original.id}|{original.reference}"])
            original.rows[table] = [dict(zip(columns, row, strict=True)) for row in rows]
        sql = "select id::text, kind from ledger_accounts where owner = %s"
        self._accounts = dict(await self._all(sql, [original.customer]))
        return original

    async def copy(self, originals: list[Original], copies: Iterable[tuple[object, ...]], days: int) -> None:
        """`copies` are the rows of `_COPIES`, numbered from 0, oldest first, and less than `days` old."""
        await self._run(_SETTINGS, _COPIES)
        async with self._connection.cursor() as cursor:
            async with cursor.copy("copy copies from stdin") as loading:
                for row in copies:
                    await loading.write_row(row)
            count = cursor.rowcount
        await self._run(_OWNERS)
        await self._backdate_the_books(days)

        # Building an index once is many times quicker than keeping it up.
        foreign_keys = await self._drop(_CONSTRAINTS + _FOREIGN_KEYS)
        for table in self._columns:
            if any(each.rows[table] for each in originals):
                indexes = await self._drop(_CONSTRAINTS + _KEYS, table) + await self._drop(_INDEXES, table)
                for start in range(0, count, _AT_A_TIME):
                    await self._run(self._insert(table, originals, start))
                await self._run(*indexes)
        await self._run(*foreign_keys, "drop table copies, owners")

    async def _backdate_the_books(self, days: int) -> None:
        """An account's history grows only at its end, so what it has must come before the copies."""
        for table in ("ledger_entries", "ledger_postings", "ledger_accounts"):
            await self._run(
                f"alter table {table} disable trigger user",
                f"update {table} set booked_at = booked_at - interval '{days} days'",
                f"alter table {table} enable trigger user",
            )

    def _insert(self, table: str, originals: list[Original], start: int) -> str:
        columns = self._columns[table]
        selects = []
        for kind, original in enumerate(originals):
            for row in original.rows[table]:
                values = (f"({self._value(original, *each, row)})::{each[1]}" for each in columns.items())
                selects.append(f"select {', '.join(values)} from these c where original = {kind}")
        in_time = [place for place, each in enumerate(columns.values(), 1) if each.startswith("timestamp")]
        return f"""
            with these as materialized (
                select * from copies join owners using (customer)
                where number >= {start} and number < {start + _AT_A_TIME}
            )
            insert into {table} ({", ".join(columns)}) {" union all ".join(selects)}
            order by {[*in_time, 1][0]}
        """

    def _value(self, original: Original, column: str, kind: str, row: Row) -> str:
        """SQL for what the copy `c` has in this column."""
        value = row[column]
        if value is None or column == "watch_at":  # Old payouts are no longer watched for a return.
            return "null"
        if column == "accounts":
            return (
                f"array[{', '.join(self._accounts.get(each, each) for each in re.findall('[0-9]+', value))}]"
            )
        if kind.startswith("timestamp"):
            # Each copy ends before the next begins, or two batches of entries could overlap.
            haste = min(self._spacing / (original.ended_at - original.began_at) / 2, 1)
            after = (datetime.fromisoformat(value) - original.began_at) * haste
            return f"c.at + interval '{after.total_seconds():f} s'"
        own = {original.details: "c.details", original.id: "c.id", original.reference: "c.reference"}
        own |= {original.customer: "c.customer", original.key: "c.key"}
        own |= {str(source_id(original.reference)): "c.source"}
        if original.memo and not kind.endswith(("int", "integer")):
            own[original.memo] = "c.source"
        parts = re.split(f"({'|'.join([*map(re.escape, own), _ANY_UUID, _ANY_HASH])})", value)
        parts[1::2] = [own.get(each) or _another(each) for each in parts[1::2]]
        parts[::2] = map(quote, parts[::2])
        return " || ".join(each for each in parts if each != "''") or "''"

    async def _drop(self, sql: str, table: str = "") -> list[str]:
        """Returns the statements that make them again."""
        found = await self._all(sql, {"table": table})
        await self._run(*(drop for drop, _ in found))
        return [create for _, create in found]

    async def _run(self, *statements: str) -> None:
        for each in statements:
            await self._connection.execute(each.encode())

    async def _all(self, sql: str, values: Any = None) -> list[Any]:
        return await (await self._connection.execute(sql.encode(), values)).fetchall()


def _another(token: str) -> str:
    """An order's id or a transaction's hash, the same in all of one copy's rows."""
    if "-" in token:
        return f"md5('{token}' || c.number)::uuid::text"
    return f"encode(sha256(('{token}' || c.number)::bytea), 'hex')"
