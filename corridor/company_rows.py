"""What belongs to the whole company, and so has a copy on every shard.

A change commits on one shard, and `level_copies` takes it to the others: at once to those that are up,
and from a worker to one that was down, has been restored, or is new.
"""

from datetime import datetime
from functools import partial

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from corridor.app import Corridor
from corridor.pauses import wake_the_paused
from corridor.plain import Json
from corridor.shards import QUICK_SECONDS
from ledger.batching import query, run_alone

# Each takes a JSON array of rows, and gives the same result in whatever order copies meet.
MERGES = {
    # The later password and the later role win, and disabled stays disabled.
    "users": """
        insert into users as own select * from jsonb_populate_recordset(null::users, %s) order by name
        on conflict (name) do update set
            created_at = least(own.created_at, excluded.created_at),
            disabled_at = least(own.disabled_at, excluded.disabled_at),
            password_hash = case
                when (excluded.password_changes, excluded.password_hash)
                   > (own.password_changes, own.password_hash)
                then excluded.password_hash else own.password_hash
            end,
            password_changes = greatest(own.password_changes, excluded.password_changes),
            role = case
                when (excluded.role_changes, excluded.role) > (own.role_changes, own.role)
                then excluded.role else own.role
            end,
            role_changes = greatest(own.role_changes, excluded.role_changes)
    """,
    # The lock keeps a key from slipping in while its maker is being disabled.
    "api_keys": """
        insert into api_keys as own (digest, name, hint, scopes, person, created_at, revoked_at)
        select digest, name, hint, scopes, person, created_at,
               least(revoked_at, (select disabled_at from users u where u.name = k.person for share))
        from jsonb_populate_recordset(null::api_keys, %s) k order by digest
        on conflict (digest) do update set revoked_at = least(own.revoked_at, excluded.revoked_at)
    """,
    "deny_list": """
        insert into deny_list as own select * from jsonb_populate_recordset(null::deny_list, %s) order by id
        on conflict (id) do update set (changed_at, details) = (excluded.changed_at, excluded.details)
        where excluded.changed_at > own.changed_at
    """,
    "pause_decisions": """
        insert into pause_decisions as own
        select * from jsonb_populate_recordset(null::pause_decisions, %s) order by route
        on conflict (route) do update
        set (changed_at, paused, reason) = (excluded.changed_at, excluded.paused, excluded.reason)
        where (excluded.changed_at, excluded.paused) > (own.changed_at, own.paused)
    """,
    "webhook_endpoints": "select count(webhook_save(endpoint))::text from jsonb_array_elements(%s) endpoint",
}
# What two copies of a row have in common once they have been merged. Times are free of the session's zone.
_VERSIONS = {
    "users": """
        (name, password_hash, password_changes, role, role_changes,
         extract(epoch from created_at), extract(epoch from disabled_at))::text
    """,
    "api_keys": "(digest, revoked_at is null)::text",
    "deny_list": "(id, extract(epoch from changed_at))::text",
    "pause_decisions": "(route, paused, extract(epoch from changed_at))::text",
    "webhook_endpoints": "(id, case when deleted_at is null then extract(epoch from changed_at) end)::text",
}
_CHECKSUM = "(select sum(hashtextextended({version}, 0)) from {table}) as {table}"
_ROWS = "select json_object_agg({version}, t)::text from {table} t"
_NOW = "select greatest(clock_timestamp(), max(changed_at) + interval '1 microsecond') from {table}"
_IS_NEW = "select not exists (select from stellar_feeds)"  # Until its accounts are set up.
_INTRODUCE = "insert into other_treasuries values (:account, :shard) on conflict do nothing"


async def level_copies(app: Corridor, *tables: str) -> list[int]:
    """Of these tables, or else of all. Returns the shards that could not be reached."""
    if len(app.shards.all) == 1:
        return []
    tables = tables or tuple(MERGES)
    sql = "select " + ", ".join(_CHECKSUM.format(table=each, version=_VERSIONS[each]) for each in tables)
    checksums = await app.shards.ask_all(lambda shard: run_alone(shard.database, sql), seconds=QUICK_SECONDS)
    missed = set(checksums.unreachable)
    for table in tables:
        if len({getattr(row, table) for (row,) in checksums.by_shard.values()}) > 1:
            copies = (await app.shards.ask_all(partial(_rows_by_version, table))).by_shard
            missed.update((await app.shards.ask_all(partial(_take_missing, table, copies))).unreachable)
    return sorted(missed)


async def time_of_change(connection: AsyncConnection, table: str) -> datetime:
    """Later than every change that this shard knows of, even one from a shard whose clock is ahead."""
    now: datetime = (await connection.execute(text(_NOW.format(table=table)))).scalar_one()
    return now


async def copy_to_new_shard(first: Corridor, shard: Corridor) -> None:
    """The two-person rule, which is no row of its own for `level_copies` to take."""
    rule = "select second_person from installation"
    if await shard.lookups.ask(_IS_NEW, None) and await first.lookups.ask(rule, None):
        await run_alone(shard.database, "update installation set second_person = true")


async def introduce(payer: Corridor, payee: Corridor) -> None:
    """In the database, so that even a worker whose settings lack the payer books its payments rightly."""
    async with payee.database.begin() as connection:
        await connection.execute(
            text(_INTRODUCE), {"account": payer.rails.bridge.treasury, "shard": payer.shard}
        )


async def _rows_by_version(table: str, shard: Corridor) -> dict[str, Json]:
    async with shard.database.connect() as connection:
        return await query(connection, _ROWS.format(table=table, version=_VERSIONS[table])) or {}


async def _take_missing(table: str, copies: dict[int, dict[str, Json]], shard: Corridor) -> None:
    own = copies.get(shard.shard, {})
    for copy in copies.values():  # One by one, since a statement cannot merge a row twice.
        if missing := [row for version, row in copy.items() if version not in own]:
            async with shard.database.begin() as connection:
                await query(connection, MERGES[table], missing)
            if table == "pause_decisions" and not all(each["paused"] for each in missing):
                await wake_the_paused(shard)
