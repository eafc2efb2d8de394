"""An anchor's only view of Stellar: Horizon, over HTTP."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any

import aiohttp
import orjson

from corridor.sandbox.serving import Json

RETRY_SECONDS = 1.0

_LONGEST_PAUSE_SECONDS = 60
_PAGE = "200"
_READING = aiohttp.ClientTimeout(total=15)
# Horizon gives up on a submission after 30 s, and ends a quiet stream after 55 s.
_WAITING = aiohttp.ClientTimeout(connect=15, sock_read=70)
_ALREADY_FUNDED = ("account already funded", "createAccountAlreadyExist")


class HorizonError(Exception):
    """Horizon gave no usable answer. The message is one line that names the cause."""

    def __init__(
        self, cause: str, status: int | None = None, problem: Json | None = None, retry_after: float = 0
    ) -> None:
        super().__init__(" ".join(cause.split()))
        self.status = status  # None if there was no reply
        self.problem = problem or {}
        self.pause_seconds = min(max(retry_after, RETRY_SECONDS), _LONGEST_PAUSE_SECONDS)

    @property
    def busy(self) -> bool:
        return self.status is not None and (self.status == 429 or self.status >= 500)

    @property
    def result_code(self) -> str | None:
        codes: dict[str, str] = self.problem.get("extras", {}).get("result_codes", {})
        return codes.get("inner_transaction") or codes.get("transaction")


class HorizonClient:
    """Each method raises HorizonError when it gets no definite answer."""

    def __init__(self, session: aiohttp.ClientSession, url: str, passphrase: str) -> None:
        self._session = session
        self.url = url
        self.passphrase = passphrase

    async def root(self) -> Json:
        return await self._json("GET", "/")

    async def account(self, account: str) -> Json | None:
        try:
            return await self._json("GET", f"/accounts/{account}")
        except HorizonError as error:
            if error.status == 404:
                return None
            raise

    async def transaction_at(self, account: str, sequence: int) -> Json | None:
        """Return the transaction that used this sequence number, if Horizon has it."""
        path = f"/accounts/{account}/transactions"
        query = {"order": "desc", "include_failed": "true", "limit": _PAGE}
        while records := (await self._json("GET", path, params=query))["_embedded"]["records"]:
            for record in records:
                if record["source_account"] == account and int(record["source_account_sequence"]) <= sequence:
                    return record if int(record["source_account_sequence"]) == sequence else None
            query["cursor"] = records[-1]["paging_token"]
        return None

    async def submit(self, envelope: str) -> str | None:
        """Return the hash once the transaction has succeeded, or None if its operations failed."""
        try:
            return str((await self._json("POST", "/transactions", _WAITING, data={"tx": envelope}))["hash"])
        except HorizonError as error:
            if error.result_code == "tx_failed":
                return None
            raise

    async def ask_friendbot(self, account: str) -> None:
        """Have the account created. Horizon may not show it yet when this returns."""
        try:
            await self._json("GET", "/friendbot", _WAITING, params={"addr": account})
        except HorizonError as error:
            if not str(error.problem.get("detail")).startswith(_ALREADY_FUNDED):
                raise

    async def stream(self, path: str, **query: str) -> AsyncGenerator[Json, None]:
        """Yield records as they appear. Horizon says goodbye after `limit` of them, or after a while."""
        query["limit"] = _PAGE
        headers = {"Accept": "text/event-stream"}
        while True:
            async with (
                self._request("GET", path, _WAITING, params=query, headers=headers) as response,
                aclosing(_event_data(response)) as events,
            ):
                async for data in events:
                    if data.startswith(b"{"):
                        record = orjson.loads(data)
                        query["cursor"] = record["paging_token"]
                        yield record
                    elif data == b'"byebye"':
                        break
                    elif data != b'"hello"':
                        # Once a stream is open, an error such as a rate limit comes as plain text.
                        raise HorizonError(f"the stream failed: {data.decode(errors='replace')}")
                else:
                    raise HorizonError("the stream was cut short")

    async def wait_for_ledgers(self, count: int) -> None:
        async with aclosing(self.stream("/ledgers", cursor="now")) as ledgers:
            for _ in range(count):
                await anext(ledgers)

    async def _json(
        self, method: str, path: str, timeout: aiohttp.ClientTimeout = _READING, **options: Any
    ) -> Json:
        async with self._request(method, path, timeout, **options) as response:
            body = await _json_object(response)
            if body is None:
                raise HorizonError("the reply is not a JSON object", response.status)
            return body

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, timeout: aiohttp.ClientTimeout, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with self._session.request(method, self.url + path, timeout=timeout, **options) as response:
                if response.status != 200:
                    raise await _refusal(response)
                yield response
        except TimeoutError as error:
            raise HorizonError("the request timed out") from error
        except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError) as error:
            raise HorizonError("it is not an http or https URL") from error
        except aiohttp.ClientError as error:
            raise HorizonError(str(error) or type(error).__name__) from error


async def _refusal(response: aiohttp.ClientResponse) -> HorizonError:
    problem = await _json_object(response) or {}
    codes = problem.get("extras", {}).get("result_codes")
    reason = codes or problem.get("detail") or response.reason
    wait = response.headers.get("Retry-After", "")
    return HorizonError(
        f"HTTP {response.status}: {reason}", response.status, problem, int(wait) if wait.isdecimal() else 0
    )


async def _json_object(response: aiohttp.ClientResponse) -> Json | None:
    try:
        body = orjson.loads(await response.read())
    except ValueError:
        return None
    return body if isinstance(body, dict) else None


async def _event_data(response: aiohttp.ClientResponse) -> AsyncGenerator[bytes, None]:
    # A record with a contract's metadata can be longer than aiohttp lets a line be.
    unfinished = b""
    async for chunk in response.content.iter_any():
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                yield line.removeprefix(b"data:").strip()
