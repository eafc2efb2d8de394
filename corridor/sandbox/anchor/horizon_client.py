"""An anchor's only view of Stellar: Horizon, over HTTP."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

import aiohttp
import orjson

from corridor.sandbox.serving import Json


class HorizonClient:
    """Each method raises aiohttp.ClientError or TimeoutError when it gets no definite answer."""

    def __init__(self, session: aiohttp.ClientSession, url: str, passphrase: str) -> None:
        self._session = session
        self._url = url
        self.passphrase = passphrase

    async def stream(self, path: str, **parameters: str) -> AsyncGenerator[Json, None]:
        """Yield records as they appear, across Horizon's regular disconnections."""
        while True:
            async with self._session.get(
                self._url + path,
                params=parameters,
                headers={"Accept": "text/event-stream"},
                raise_for_status=True,
            ) as response:
                async for line in response.content:
                    if line.startswith(b"data: {"):
                        record = orjson.loads(line.removeprefix(b"data: "))
                        parameters["cursor"] = record["paging_token"]
                        yield record

    async def wait_for_ledgers(self, count: int) -> None:
        async with aclosing(self.stream("/ledgers", cursor="now")) as ledgers:
            for _ in range(count):
                await anext(ledgers)

    async def sequence(self, account: str) -> int:
        async with self._session.get(f"{self._url}/accounts/{account}", raise_for_status=True) as response:
            return int((await response.json())["sequence"])

    async def submit(self, envelope: str) -> str | None:
        """Return the hash once the transaction has succeeded, or None if its operations failed."""
        async with self._session.post(f"{self._url}/transactions", data={"tx": envelope}) as response:
            body = await response.json()
            if body.get("extras", {}).get("result_codes", {}).get("transaction") == "tx_failed":
                return None
            response.raise_for_status()
            return str(body["hash"])
