"""A small client for the API: it pays once however often it must ask, and reads lists to their end.

CORRIDOR_URL=http://127.0.0.1:8000 CORRIDOR_KEY=ck_… python examples/client.py acme invoice-2
"""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from typing import Any

import aiohttp

_TRIES = 8


class Refused(Exception):
    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem["detail"])
        self.code = problem["code"]


class Client:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

    async def pay(self, key: str, **payout: Any) -> Any:
        """`key` is your own id for the payment. Store it before you call this."""
        return await self._call("POST", "/v1/payouts", json=payout, headers={"Idempotency-Key": key})

    async def payout(self, payout_id: str) -> Any:
        return await self._call("GET", f"/v1/payouts/{payout_id}")

    async def payouts(self, **filters: str) -> AsyncIterator[Any]:
        while True:
            page = await self._call("GET", "/v1/payouts", params=filters)
            for each in page["data"]:
                yield each
            if page["next_cursor"] is None:
                return
            filters["cursor"] = page["next_cursor"]

    async def _call(self, method: str, path: str, **options: Any) -> Any:
        """No answer is not a no: the very same request is sent again."""
        for attempt in range(_TRIES):
            try:
                async with self._session.request(method, path, **options) as reply:
                    if reply.ok:
                        return await reply.json()
                    if reply.status < 500 and reply.status != 429:
                        raise Refused(await reply.json())
            except (aiohttp.ClientError, TimeoutError):
                pass
            await asyncio.sleep(0.1 * 2**attempt)
        raise TimeoutError("Corridor gave no answer. Ask again later, with the same key")


async def main(customer: str, key: str) -> None:
    headers = {"Authorization": f"Bearer {os.environ['CORRIDOR_KEY']}"}
    async with aiohttp.ClientSession(os.environ["CORRIDOR_URL"], headers=headers) as session:
        client, recipient = Client(session), {"name": "Any Recipient", "account": "723123456682660854"}
        payout = await client.pay(key, customer=customer, route="mxn", amount="25", recipient=recipient)
        while payout["outcome"] == "pending":  # A real backend would wait for the webhook.
            await asyncio.sleep(0.5)
            payout = await client.payout(payout["id"])
        async for each in client.payouts(customer=customer):
            print(each["key"], each["amount"], each["outcome"])


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
