"""Where an anchor keeps its orders and its deliveries."""

import json
import sqlite3
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

_SCHEMA = """
CREATE TABLE IF NOT EXISTS orders (
    id TEXT PRIMARY KEY,
    anchor TEXT NOT NULL,
    client TEXT NOT NULL,
    recipient TEXT NOT NULL,
    amount INTEGER NOT NULL,
    memo TEXT NOT NULL UNIQUE,
    started_at REAL NOT NULL,
    memo_type TEXT NOT NULL,
    customer_id TEXT NOT NULL,
    status TEXT NOT NULL,
    reads_left INTEGER,
    sender_id TEXT,
    account TEXT,
    kind TEXT,
    callback TEXT,
    quote_id TEXT,
    expires_at REAL,
    fee INTEGER NOT NULL,
    amount_out TEXT,
    message TEXT,
    funding_id TEXT,
    funder TEXT,
    received INTEGER,
    completed_at REAL,
    refund_due REAL,
    refund_amount INTEGER NOT NULL,
    refund_fee INTEGER NOT NULL,
    refund_id TEXT
);
CREATE INDEX IF NOT EXISTS orders_to_refund ON orders (anchor, refund_due) WHERE refund_due IS NOT NULL;
CREATE INDEX IF NOT EXISTS orders_awaiting_details ON orders (customer_id)
    WHERE status = 'pending_customer_info_update';
CREATE INDEX IF NOT EXISTS withdrawals ON orders (anchor, client, started_at) WHERE kind IS NOT NULL;
CREATE INDEX IF NOT EXISTS withdrawals_by_funding ON orders (anchor, client, funding_id)
    WHERE kind IS NOT NULL;
CREATE TABLE IF NOT EXISTS anchors_in_use (anchor TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS deliveries (
    anchor TEXT NOT NULL,
    order_id TEXT NOT NULL,
    recipient TEXT NOT NULL,
    amount TEXT NOT NULL,
    amount_out TEXT NOT NULL,
    account TEXT,
    sender TEXT
);
"""


class Order(NamedTuple):
    id: str
    anchor: str
    client: str
    recipient: str
    amount: int  # in stroops; 0 while a withdrawal waits for any amount
    memo: str  # a hash in base64, or a number
    started_at: float
    memo_type: str
    customer_id: str
    status: str = "pending_sender"  # by its SEP-31 name, or "incomplete" before it has instructions
    reads_left: int | None = None  # until a passing status ends
    sender_id: str | None = None
    account: str | None = None  # only if the order names one; otherwise the customer's record does
    kind: str | None = None  # only in SEP-6
    callback: str | None = None
    quote_id: str | None = None
    expires_at: float | None = None
    fee: int = 0
    amount_out: str | None = None  # fixed by the quote, or else by the funding
    message: str | None = None
    funding_id: str | None = None
    funder: str | None = None
    received: int | None = None
    completed_at: float | None = None
    refund_due: float | None = None
    refund_amount: int = 0
    refund_fee: int = 0
    refund_id: str | None = None


@dataclass(frozen=True)
class Delivery:
    order_id: str
    recipient: str
    amount: str  # in USDC
    amount_out: str  # in the recipient's currency
    account: str | None = None
    sender: str | None = None


_INSERT = f"INSERT INTO orders VALUES ({', '.join('?' * len(Order._fields))})"


class OrderBook:
    """Every write runs in the caller's transaction."""

    def __init__(self, database: sqlite3.Connection, anchor: str) -> None:
        self._database = database
        self._anchor = anchor
        database.executescript(_SCHEMA)

    def add(self, order: Order) -> None:
        self._database.execute(_INSERT, order)

    def update(self, order: Order, **changes: Any) -> Order:
        assignments = ", ".join(f"{column} = :{column}" for column in changes)
        self._database.execute(f"UPDATE orders SET {assignments} WHERE id = :id", {"id": order.id, **changes})
        return order._replace(**changes)

    def find(self, column: str, value: str) -> Order | None:
        return next(iter(self._select(f"{column} = ?", value)), None)

    def all(self) -> list[Order]:
        return self._select("1 ORDER BY rowid")

    def awaiting_details(self, customer_id: str) -> list[Order]:
        return self._select("customer_id = ? AND status = 'pending_customer_info_update'", customer_id)

    def withdrawals(
        self, client: str, *, kinds: list[str], since: float, before: float, limit: int
    ) -> list[Order]:
        """Return a client's withdrawals, newest first."""
        whose = "kind IS NOT NULL AND client = ? AND kind IN (SELECT value FROM json_each(?))"
        when = "started_at >= ? AND started_at < ? ORDER BY started_at DESC LIMIT ?"
        return self._select(f"{whose} AND {when}", client, json.dumps(kinds), since, before, limit)

    def withdrawal_funded_by(self, client: str, funding_id: str) -> Order | None:
        found = self._select("kind IS NOT NULL AND client = ? AND funding_id = ?", client, funding_id)
        return next(iter(found), None)

    def refunds_due(self) -> list[Order]:
        return self._select("refund_due <= ? ORDER BY refund_due", time.time())

    def owes_refunds(self) -> bool:
        return bool(self._select("refund_due IS NOT NULL LIMIT 1"))

    def forget_funders(self) -> None:
        """Leave nobody to refund: what they paid is gone."""
        self._database.execute("UPDATE orders SET funder = NULL WHERE anchor = ?", (self._anchor,))

    def mark_in_use(self) -> None:
        self._database.execute("INSERT OR IGNORE INTO anchors_in_use VALUES (?)", (self._anchor,))

    def is_in_use(self) -> bool:
        found = self._database.execute("SELECT 1 FROM anchors_in_use WHERE anchor = ?", (self._anchor,))
        return found.fetchone() is not None

    def add_delivery(self, delivery: Delivery) -> None:
        self._database.execute(
            "INSERT INTO deliveries VALUES (?, ?, ?, ?, ?, ?, ?)", (self._anchor, *vars(delivery).values())
        )

    def deliveries(self) -> list[Delivery]:
        rows = self._database.execute(
            "SELECT * FROM deliveries WHERE anchor = ? ORDER BY rowid", (self._anchor,)
        )
        return [Delivery(*row[1:]) for row in rows]

    def _select(self, condition: str, *values: object) -> list[Order]:
        rows = self._database.execute(
            f"SELECT * FROM orders WHERE anchor = ? AND {condition}", (self._anchor, *values)
        )
        return list(map(Order._make, rows))
