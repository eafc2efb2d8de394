"""The Horizon client. It never retries: what to make of a lost answer is its callers' business."""

from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from typing import TypeVar

import aiohttp

from bridge.errors import BridgeError, Missing, Unavailable
from bridge.http import JsonServer
from bridge.records import (
    AccountRecord,
    Json,
    LedgerHeader,
    Payment,
    Root,
    TransactionRecord,
    operation_results,
)

Record = TypeVar("Record")

PAGE = 200  # Horizon's largest.


@dataclass(frozen=True)
class Submission:
    """What one node said of one attempt. No answer here is final, not even a refusal."""

    queued: bool
    code: str  # Core's status or result code, such as TRY_AGAIN_LATER or txBAD_SEQ.

    @classmethod
    def read(cls, record: Json) -> "Submission":
        status = record["tx_status"]
        if result := record.get("error_result_xdr"):
            return cls(False, result_code(result))
        return cls(status in ("PENDING", "DUPLICATE"), status)


@dataclass(frozen=True)
class PaymentPage:
    payments: list[Payment]
    cursor: str
    full: bool


class Horizon:
    def __init__(self, session: aiohttp.ClientSession, url: str, network_passphrase: str) -> None:
        self._server = JsonServer(session, "Horizon", url)
        self.name = self._server.name
        self.network_passphrase = network_passphrase

    async def root(self) -> Root:
        return await self._server.ask("GET", "/", Root.read)

    async def check_network(self) -> None:
        served = (await self.root()).network_passphrase
        if served != self.network_passphrase:
            raise BridgeError(f"{self.name} serves the network {served!r}, not {self.network_passphrase!r}")

    async def latest_ledger(self) -> LedgerHeader:
        # Not from the root, which Horizon caches and which has no hash.
        return await self._server.ask(
            "GET",
            "/ledgers",
            lambda page: LedgerHeader.read(_records(page)[0]),
            params={"order": "desc", "limit": 1},
        )

    async def ledger(self, sequence: int) -> LedgerHeader:
        return await self._server.ask("GET", f"/ledgers/{sequence}", LedgerHeader.read)

    async def account(self, address: str) -> AccountRecord | None:
        try:
            return await self._server.ask("GET", f"/accounts/{address}", AccountRecord.read)
        except Missing:
            return None

    async def transaction(self, transaction_hash: str) -> TransactionRecord | None:
        try:
            return await self._server.ask("GET", f"/transactions/{transaction_hash}", TransactionRecord.read)
        except Missing:
            return None

    async def operation_type(self, operation: int) -> str:
        return await self._server.ask("GET", f"/operations/{operation}", lambda record: str(record["type"]))

    async def payments(self, account: str, cursor: str) -> PaymentPage:
        """The account's next payments after `cursor`, oldest first, failed ones included."""

        def read(page: Json) -> PaymentPage:
            records = _records(page)
            payments = [payment for record in records for payment in Payment.read_all(record, account)]
            return PaymentPage(
                payments, records[-1]["paging_token"] if records else cursor, len(records) == PAGE
            )

        query = {
            "cursor": cursor,
            "limit": PAGE,
            "order": "asc",
            "join": "transactions",
            "include_failed": "true",
        }
        return await self._server.ask("GET", f"/accounts/{account}/payments", read, params=query)

    async def transactions(self, account: str) -> AsyncGenerator[TransactionRecord, None]:
        """The transactions that touch the account, newest first, failed ones included."""

        def read(page: Json) -> list[TransactionRecord]:
            return [TransactionRecord.read(record) for record in _records(page)]

        # A short first page: most callers want only the last transaction.
        query: Json = {"limit": 5, "order": "desc", "include_failed": "true"}
        while True:
            page = await self._server.ask("GET", f"/accounts/{account}/transactions", read, params=query)
            for transaction in page:
                yield transaction
            if len(page) < query["limit"]:
                return
            query |= {"limit": PAGE, "cursor": page[-1].position}

    async def history(
        self, account: str, feed: str, cursor: str, read: Callable[[Json], Record], **options: str
    ) -> list[Record]:
        """The next page of the account's `payments`, `transactions` or `effects`, oldest first."""
        query = {"cursor": cursor, "limit": PAGE, "order": "asc", **options}
        return await self._server.ask(
            "GET", f"/accounts/{account}/{feed}", lambda page: list(map(read, _records(page))), params=query
        )

    async def going_fee(self) -> int:
        """The stroops that most operations were charged in the last few ledgers."""
        return await self._server.ask("GET", "/fee_stats", lambda stats: int(stats["fee_charged"]["mode"]))

    async def submit(self, envelope_xdr: str) -> Submission:
        return await self._server.ask(
            "POST",
            "/transactions_async",
            self._read_submission,
            answers=(201, 400, 409, 503),
            data={"tx": envelope_xdr},
        )

    async def friendbot(self, address: str) -> None:
        """Have a test network create the account. It answers 400 if the account is already funded."""
        await self._server.ask("GET", "/friendbot", dict, answers=(200, 400), params={"addr": address})

    def _read_submission(self, record: Json) -> Submission:
        if "tx_status" not in record:  # A problem document, which shares its statuses with core's answers.
            raise Unavailable(
                f"{self.name} did not take the transaction: {record['type'].rpartition('/')[2]}"
            )
        return Submission.read(record)


def result_code(result_xdr: str) -> str:
    """The most specific cause in a transaction's result, such as txBAD_SEQ or PAYMENT_NO_TRUST."""
    code, operations = operation_results(result_xdr)
    for operation in operations:
        if operation.tr is None:
            return operation.code.name
        outcome = getattr(operation.tr, f"{operation.tr.type.name.lower()}_result", None)
        if outcome is not None and outcome.code != 0:
            return str(outcome.code.name)
    return code


def _records(page: Json) -> list[Json]:
    records: list[Json] = page["_embedded"]["records"]
    return records
