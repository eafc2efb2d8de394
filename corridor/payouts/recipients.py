"""Reading a payout's recipient, which is kept on the payout and out of its saga's journal."""

from sqlalchemy.ext.asyncio import AsyncEngine

from anchors import Recipient
from ledger.batching import Batcher, query

_READ = """
    select json_object_agg(id, recipient)::text
    from jsonb_array_elements_text(%s) wanted join payouts on id = wanted::uuid
"""


class Recipients:
    def __init__(self, database: AsyncEngine) -> None:
        self._database = database
        self._reads = Batcher(self._read_all)
        self.close = self._reads.close

    async def of(self, payout_id: str) -> Recipient:
        return await self._reads.submit(payout_id)

    async def _read_all(self, payout_ids: list[str]) -> list[Recipient]:
        async with self._database.connect() as connection:
            found = await query(connection, _READ, payout_ids)
        return [Recipient(**found[each]) for each in payout_ids]
