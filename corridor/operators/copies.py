"""Every shard has a copy of the users. One that missed a change gets it before anybody is let in."""

from corridor.app import Corridor
from corridor.plain import Json
from corridor.shards import QUICK_SECONDS
from ledger.batching import query

_READ = "select json_agg(u order by name)::text from users u"
# The later password and the later role win, and disabled stays disabled, in whatever order copies meet.
_MERGE = """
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
"""


async def spread_users(app: Corridor) -> list[int]:
    """Bring the copies level, a new shard's included. Returns the shards that could not be reached."""
    if len(app.shards.all) == 1:
        return []

    async def read(shard: Corridor) -> list[Json]:
        async with shard.database.connect() as connection:
            return await query(connection, _READ) or []

    answers = await app.shards.ask_all(read, seconds=QUICK_SECONDS)
    copies = list(answers.by_shard.values())
    if all(each == copies[0] for each in copies):
        return answers.unreachable

    async def merge(shard: Corridor) -> None:
        for each in copies:
            async with shard.database.begin() as connection:
                await query(connection, _MERGE, each)

    return (await app.shards.ask_all(merge, seconds=QUICK_SECONDS)).unreachable
