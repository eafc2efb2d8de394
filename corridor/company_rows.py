"""What belongs to the whole company, and so has a copy on every shard."""

from functools import partial

from sqlalchemy import text

from corridor.app import Corridor
from corridor.operators.copies import spread_users
from corridor.shards import QUICK_SECONDS
from ledger.batching import query

# Each gives the same result in whatever order copies meet.
MERGES = {
    "api_keys": """
        insert into api_keys as own select * from jsonb_populate_recordset(null::api_keys, %s) order by digest
        on conflict (digest) do update set revoked_at = least(own.revoked_at, excluded.revoked_at)
    """,
    "deny_list": """
        insert into deny_list as own select * from jsonb_populate_recordset(null::deny_list, %s) order by id
        on conflict (id) do update set (changed_at, details) = (excluded.changed_at, excluded.details)
        where excluded.changed_at > own.changed_at
    """,
}
_VERSIONS = """
    select json_build_object(
        'api_keys', (select sum(hashtextextended(digest || (revoked_at is null), 0))::text from api_keys),
        'deny_list', (select sum(hashtextextended(id::text || extract(epoch from changed_at), 0))::text
                      from deny_list)
    )
"""
_IS_NEW = "select not exists (select from stellar_feeds)"  # Until its accounts are set up.
_INTRODUCE = "insert into other_treasuries values (:account, :shard) on conflict do nothing"


async def level_copies(app: Corridor) -> None:
    """A shard that was down, or has been restored, gets what it has missed."""
    if len(app.shards.all) == 1:
        return
    await spread_users(app)
    asked = await app.shards.ask_all(lambda shard: shard.lookups.ask(_VERSIONS, None), seconds=QUICK_SECONDS)
    for table in MERGES:
        if len({each[table] for each in asked.by_shard.values()}) > 1:
            for rows in (await app.shards.ask_all(partial(_rows, table))).by_shard.values():
                await app.shards.ask_all(partial(_write, MERGES[table], rows))


async def copy_to_new_shard(first: Corridor, shard: Corridor) -> None:
    """What `level_copies` leaves alone, as it cannot tell which copy is right."""
    async with shard.database.begin() as connection:
        if not await connection.scalar(text(_IS_NEW)):
            return
    insert = (
        "insert into pauses select * from jsonb_populate_recordset(null::pauses, %s) on conflict do nothing"
    )
    await _write(insert, await _rows("pauses", first), shard)
    if await first.lookups.ask("select second_person from installation", None):
        async with shard.database.begin() as connection:
            await connection.execute(text("update installation set second_person = true"))


async def introduce(payer: Corridor, payee: Corridor) -> None:
    """In the database, so that even a worker whose settings lack the payer books its payments rightly."""
    async with payee.database.begin() as connection:
        await connection.execute(
            text(_INTRODUCE), {"account": payer.rails.bridge.treasury, "shard": payer.shard}
        )


async def _rows(table: str, shard: Corridor) -> list[object]:
    return list(await shard.lookups.ask(f"select json_agg(t) from {table} t", None) or [])


async def _write(sql: str, rows: list[object], shard: Corridor) -> None:
    async with shard.database.begin() as connection:
        await query(connection, sql, rows)
