"""Which recipient each of an anchor's records belongs to, for all workers and for good."""

from sqlalchemy.ext.asyncio import AsyncEngine

from ledger.batching import Batcher, query

_CLAIM = """
    insert into anchor_records select w ->> 0, (w -> 1)::bigint from jsonb_array_elements(%s) w
    order by 1 on conflict do nothing
"""
_OWNERS = """
    select json_object_agg(record, recipient)::text
    from jsonb_array_elements(%s) w join anchor_records on record = w ->> 0
"""


class AnchorRecords:
    def __init__(self, database: AsyncEngine) -> None:
        self._database = database.execution_options(isolation_level="AUTOCOMMIT")
        self._claims = Batcher(self._claim_all)
        self.close = self._claims.close

    async def claim(self, anchor: str, record_id: str, recipient_id: int) -> int:
        return await self._claims.submit((f"{anchor}/{record_id}", recipient_id))

    async def _claim_all(self, claims: list[tuple[str, int]]) -> list[int]:
        async with self._database.connect() as connection:
            await query(connection, _CLAIM, claims)
            owners = await query(connection, _OWNERS, claims)
        return [owners[record] for record, _ in claims]
