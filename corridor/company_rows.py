"""What belongs to the whole company, and so has a copy on every shard. A new shard takes the first's."""

from sqlalchemy import text

from corridor.app import Corridor
from ledger.batching import query

TABLES = ("users", "api_keys", "deny_list", "pauses")

_IS_NEW = "select not exists (select from stellar_feeds)"  # Until its accounts are set up.


async def copy_company_rows(first: Corridor, shard: Corridor) -> None:
    """Never for a shard that is in use: it may know of a revocation that the first has missed."""
    async with shard.database.begin() as to, first.database.connect() as source:
        if not await to.scalar(text(_IS_NEW)):
            return
        for table in TABLES:
            rows = await query(source, f"select json_agg(t)::text from {table} t") or []
            insert = f"insert into {table} select * from jsonb_populate_recordset(null::{table}, %s)"
            await query(to, f"{insert} on conflict do nothing", rows)
        if await source.scalar(text("select second_person from installation")):
            await to.execute(text("update installation set second_person = true"))


async def introduce(payer: Corridor, payee: Corridor) -> None:
    """In the database, so that even a worker whose settings lack the payer books its payments rightly."""
    row = {"account": payer.rails.bridge.treasury, "shard": payer.shard}
    async with payee.database.begin() as connection:
        await connection.execute(
            text("insert into other_treasuries values (:account, :shard) on conflict do nothing"), row
        )
