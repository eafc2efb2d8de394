"""The network on disk: accounts as they are now, and every ledger, transaction and payment so far."""

import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from corridor.sandbox.formats import format_time
from corridor.sandbox.network.accounts import Account, Trustline
from corridor.sandbox.network.ledgers import LEDGER_STEP, Applied, Ledger
from corridor.sandbox.network.operations import Transfer
from corridor.sandbox.network.records import payment_record, transaction_record
from corridor.sandbox.serving import Json

LAST_ID = 2**63 - 1

# The id of a transaction or a payment is its paging token.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS accounts (id TEXT PRIMARY KEY, state BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS ledgers (
    sequence INTEGER PRIMARY KEY,
    close_time INTEGER NOT NULL,
    previous_hash BLOB NOT NULL,
    transactions_hash BLOB NOT NULL,
    results_hash BLOB NOT NULL,
    fee_pool INTEGER NOT NULL,
    capacity INTEGER NOT NULL,
    protocol_version INTEGER NOT NULL,
    successful_transactions INTEGER NOT NULL,
    failed_transactions INTEGER NOT NULL,
    successful_operations INTEGER NOT NULL,
    included_operations INTEGER NOT NULL
);
CREATE TABLE IF NOT EXISTS transactions (
    id INTEGER PRIMARY KEY,
    successful INTEGER NOT NULL,
    size INTEGER NOT NULL,
    fee_charged INTEGER NOT NULL,
    max_fee INTEGER NOT NULL,
    result_codes BLOB NOT NULL,
    record BLOB NOT NULL
);
CREATE TABLE IF NOT EXISTS payments (
    id INTEGER PRIMARY KEY,
    successful INTEGER NOT NULL,
    transaction_id INTEGER NOT NULL,
    record BLOB NOT NULL
);
CREATE TABLE IF NOT EXISTS transaction_hashes (hash TEXT PRIMARY KEY, id INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS account_transactions (account TEXT, id INTEGER, PRIMARY KEY (account, id))
    WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS account_payments (account TEXT, id INTEGER, PRIMARY KEY (account, id))
    WITHOUT ROWID;
"""


@dataclass(frozen=True)
class Page:
    """Up to `limit` records whose ids lie strictly between `after` and `before`."""

    after: int = 0
    before: int = LAST_ID
    descending: bool = False
    limit: int = 10
    account: str | None = None
    include_failed: bool = False
    join_transactions: bool = False

    @property
    def order(self) -> str:
        return "desc" if self.descending else "asc"


class Included(NamedTuple):
    record: Json
    result_codes: Json


class Fees(NamedTuple):
    size: int
    charged: int
    offered: int


class History:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.executescript(_SCHEMA)

    def store(self, ledger: Ledger, applied: list[Applied], changed: Mapping[str, Account | None]) -> None:
        created_at = format_time(ledger.close_time)
        with self._database:
            self._insert("ledgers", *ledger)
            for account_id, account in changed.items():
                self._store_account(account_id, account)
            for each in applied:
                self._store_transaction(each, created_at)
                self._store_payments(each, created_at)

    def accounts(self) -> dict[str, Account]:
        accounts = {}
        for row in self._database.execute("SELECT state FROM accounts"):
            state = orjson.loads(row["state"])
            state["trustlines"] = {asset: Trustline(*line) for asset, line in state["trustlines"].items()}
            accounts[state["id"]] = Account(**state)
        return accounts

    def mentions(self, account: str) -> bool:
        found = self._database.execute(
            "SELECT 1 FROM account_transactions WHERE account = ? LIMIT 1", (account,)
        )
        return found.fetchone() is not None

    def ledger(self, sequence: int) -> Ledger | None:
        row = self._database.execute("SELECT * FROM ledgers WHERE sequence = ?", (sequence,)).fetchone()
        return Ledger(*row) if row else None

    def ledgers(self, page: Page) -> list[Ledger]:
        rows = self._database.execute(
            f"SELECT * FROM ledgers WHERE sequence > ? AND sequence <= ? ORDER BY 1 {page.order} LIMIT ?",
            (page.after // LEDGER_STEP, (page.before - 1) // LEDGER_STEP, page.limit),
        )
        return [Ledger(*row) for row in rows]

    def transaction(self, inner_or_outer_hash: str) -> Included | None:
        row = self._database.execute(
            "SELECT record, result_codes FROM transaction_hashes JOIN transactions USING (id) WHERE hash = ?",
            (inner_or_outer_hash,),
        ).fetchone()
        if row is None:
            return None
        record = orjson.loads(row["record"])
        # Asked by a fee bump's inner hash, Horizon answers as that transaction.
        if record["hash"] != inner_or_outer_hash:
            record["id"] = record["hash"] = inner_or_outer_hash
            record["signatures"] = record["inner_transaction"]["signatures"]
        return Included(record, orjson.loads(row["result_codes"]))

    def transactions(self, page: Page) -> list[Json]:
        return [orjson.loads(row["record"]) for row in self._page("transactions", page)]

    def payments(self, page: Page) -> list[Json]:
        records = []
        for row in self._page("payments", page):
            record = orjson.loads(row["record"])
            if page.join_transactions:
                joined = self._database.execute(
                    "SELECT record FROM transactions WHERE id = ?", (row["transaction_id"],)
                )
                record["transaction"] = orjson.loads(joined.fetchone()["record"])
            records.append(record)
        return records

    def fees_since(self, ledger: int) -> list[Fees]:
        rows = self._database.execute(
            "SELECT size, fee_charged, max_fee FROM transactions WHERE id > ?", (ledger * LEDGER_STEP,)
        )
        return [Fees(*row) for row in rows]

    def _page(self, table: str, page: Page) -> list[sqlite3.Row]:
        # CROSS JOIN makes SQLite walk the account's index, however long the whole history is.
        source = f"account_{table} CROSS JOIN {table} USING (id)" if page.account else table
        of_account = "account = :account AND" if page.account else ""
        return self._database.execute(
            f"""SELECT * FROM {source}
                WHERE {of_account} id > :after AND id < :before AND (successful OR :include_failed)
                ORDER BY id {page.order} LIMIT :limit""",
            vars(page),
        ).fetchall()

    def _store_account(self, account_id: str, account: Account | None) -> None:
        if account:
            state = orjson.dumps(account, default=tuple)
            self._database.execute("REPLACE INTO accounts VALUES (?, ?)", (account_id, state))
        else:
            self._database.execute("DELETE FROM accounts WHERE id = ?", (account_id,))

    def _store_transaction(self, applied: Applied, created_at: str) -> None:
        envelope = applied.envelope
        self._insert(
            "transactions",
            applied.id,
            applied.result.successful,
            envelope.size,
            applied.fee,
            envelope.outer.fee,
            orjson.dumps(applied.result.codes()),
            orjson.dumps(transaction_record(applied, created_at)),
        )
        for known_as in {envelope.inner.hash, envelope.outer.hash}:
            self._insert("transaction_hashes", known_as, applied.id)
        sources = {envelope.source, envelope.outer.source.account}
        for account in sources.union(*(operation.participants for operation in envelope.operations)):
            self._insert("account_transactions", account, applied.id)

    def _store_payments(self, applied: Applied, created_at: str) -> None:
        for payment_id, operation in enumerate(applied.envelope.operations, start=applied.id + 1):
            if isinstance(operation, Transfer):
                record = orjson.dumps(payment_record(payment_id, operation, applied, created_at))
                self._insert("payments", payment_id, applied.result.successful, applied.id, record)
                for account in operation.participants:
                    self._insert("account_payments", account, payment_id)

    def _insert(self, table: str, *values: object) -> None:
        self._database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values))})", values)
