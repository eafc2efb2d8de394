"""Sealing everything anew under the present key. It can run beside workers, and be run again."""

from typing import Any

from sqlalchemy import text

from corridor.app import Corridor
from corridor.payouts.sealing import CannotOpen
from ledger.batching import query

# Each has a uuid `id`, to which the text in this column is bound.
_SEALED = {"payouts": "details", "recipients": "details", "deny_list": "details", "batch_parts": "sealed"}
_LOCK_NEXT = """
    select t.id::text, {column} from {table} t where t.id > cast(:after as uuid) and {column} is not null
    order by t.id limit 500 for no key update
"""
_STORE = """
    update {table} t set {column} = n.sealed
    from jsonb_to_recordset(%s) n (id uuid, sealed text) where t.id = n.id
"""


async def rekey(app: Corridor) -> dict[str, Any]:
    result: dict[str, Any] = {"resealed": 0, "unreadable": []}
    for number in range(len(app.shards.all)):
        for table, column in _SEALED.items():
            await _rekey_table(app.shards.numbered(number), {"table": table, "column": column}, result)
    return result


async def _rekey_table(shard: Corridor, names: dict[str, str], result: dict[str, Any]) -> None:
    seal, after = shard.seal, "0" * 32
    while True:
        async with shard.database.begin() as connection:
            rows = (await connection.execute(text(_LOCK_NEXT.format(**names)), {"after": after})).all()
            if not rows:
                return
            changed = []
            for after, stored in rows:
                try:
                    if not stored.startswith(seal.key_id):
                        changed.append({"id": after, "sealed": seal.close(after, seal.open(after, stored))})
                except CannotOpen:
                    result["unreadable"].append(after)
            await query(connection, _STORE.format(**names), changed)
            result["resealed"] += len(changed)
