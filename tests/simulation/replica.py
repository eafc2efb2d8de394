"""A Horizon server that is some ledgers behind the others."""

from yarl import URL

from tests.simulation.wires import Call, Reply, problem


class Replica:
    def __init__(self, wire):
        self._wire = wire
        self._accounts = {}  # Horizon cannot be asked for an account's past, so old answers are kept.

    async def remember(self, address):
        path = f"/accounts/{address}"
        self._accounts[path] = await self._wire.forward(Call("GET", path))

    async def stale_answer(self, call, ledgers_behind):
        """What it would answer, or None if that is what an up-to-date server says too."""
        head = await self._wire.forward(Call("GET", "/ledgers?order=desc&limit=1"))
        reached = max(head.json["_embedded"]["records"][0]["sequence"] - ledgers_behind, 1)
        end = (reached + 1) << 32  # The first paging token that it has not seen.
        fresh = await self._wire.forward(call)
        if fresh.status != 200:
            return None
        if old := self._accounts.get(call.path):
            return old if old.body != fresh.body else None
        record = fresh.json
        if "_embedded" in record:
            return await self._page(call, record["_embedded"]["records"], end)
        if call.path.startswith(("/ledgers/", "/transactions/")) and int(record["paging_token"]) >= end:
            return problem(404, "not_found")
        return None

    async def _page(self, call, records, end):
        known = [each for each in records if int(each["paging_token"]) < end]
        if known == records:
            return None
        if "order=desc" in call.target:
            return await self._wire.forward(
                call._replace(target=str(URL(call.target).update_query(cursor=end)))
            )
        return Reply.of(200, {"_embedded": {"records": known}})
