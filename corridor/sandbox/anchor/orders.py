"""An anchor's orders, and what becomes of each once it is funded."""

import secrets
import sqlite3
import time
import uuid
from base64 import b64encode
from dataclasses import dataclass
from typing import NamedTuple

from corridor.sandbox.anchor.terms import Terms
from corridor.sandbox.formats import format_amount
from corridor.sandbox.serving import Refusal

# How long a "Test Return" order stays completed after a client has first seen it so.
RETURN_SECONDS = 2.0

_SCHEMA = """
CREATE TABLE IF NOT EXISTS orders (
    id TEXT PRIMARY KEY,
    anchor TEXT NOT NULL,
    client TEXT NOT NULL,
    recipient TEXT NOT NULL,
    amount INTEGER NOT NULL,
    memo TEXT NOT NULL UNIQUE,
    started_at REAL NOT NULL,
    status TEXT NOT NULL,
    message TEXT,
    funding_id TEXT,
    funder TEXT,
    received INTEGER,
    completed_at REAL,
    refund_due REAL,
    refund_id TEXT
);
CREATE INDEX IF NOT EXISTS orders_to_refund ON orders (anchor, refund_due) WHERE refund_due IS NOT NULL;
CREATE TABLE IF NOT EXISTS deliveries (
    anchor TEXT NOT NULL,
    order_id TEXT NOT NULL,
    recipient TEXT NOT NULL,
    amount TEXT NOT NULL,
    amount_out TEXT NOT NULL
);
"""


@dataclass(frozen=True)
class Order:
    id: str
    anchor: str
    client: str
    recipient: str
    amount: int  # in stroops
    memo: str  # a hash, in base64
    started_at: float
    status: str = "pending_sender"
    message: str | None = None
    funding_id: str | None = None
    funder: str | None = None
    received: int | None = None
    completed_at: float | None = None
    refund_due: float | None = None
    refund_id: str | None = None


class Funding(NamedTuple):
    """Money that arrived on either rail."""

    id: str  # a transaction hash, or a reference on the far side
    funder: str | None  # the Stellar address that a refund goes to
    destination: str
    memo_type: str
    memo: str
    asset: str
    amount: int


@dataclass(frozen=True)
class Delivery:
    order_id: str
    recipient: str
    amount: str  # in USDC
    amount_out: str  # in the recipient's currency


class Orders:
    def __init__(self, database: sqlite3.Connection, terms: Terms, account: str, asset: str) -> None:
        self._database = database
        self.terms = terms
        self.account = account
        self.asset = asset
        database.executescript(_SCHEMA)

    def open(self, client: str, recipient: str, amount: int) -> Order:
        if recipient == "Test Refuse":
            raise Refusal("this recipient cannot be paid")
        memo = b64encode(secrets.token_bytes(32)).decode()
        order = Order(str(uuid.uuid4()), self.terms.name, client, recipient, amount, memo, time.time())
        values = list(vars(order).values())
        with self._database:
            self._database.execute(f"INSERT INTO orders VALUES ({', '.join('?' * len(values))})", values)
        return order

    def show(self, client: str, order_id: str) -> Order:
        order = self._find("id", order_id)
        if order is None or order.client != client:
            raise Refusal("transaction not found", 404)
        # The bounce waits for this read, so that no client can miss the delivery before it.
        if order.recipient == "Test Return" and order.status == "completed" and order.refund_due is None:
            with self._database:
                self._update(order, refund_due=time.time() + RETURN_SECONDS)
        return order

    def receive(self, funding: Funding) -> None:
        """Match money to the order that awaits it, if any. Runs in the rail's transaction."""
        if (funding.destination, funding.asset, funding.memo_type) != (self.account, self.asset, "hash"):
            return
        order = self._find("memo", funding.memo)
        if order is None or order.status != "pending_sender":
            return
        self._update(order, funding_id=funding.id, funder=funding.funder, received=funding.amount)
        if funding.amount != order.amount:
            expected, received = format_amount(order.amount), format_amount(funding.amount)
            self._update(order, status="error", message=f"expected {expected} but received {received}")
        elif order.recipient == "Test Fail":
            self._update(order, status="error", message="the bank rejected the payout")
        elif order.recipient == "Test Refund":
            self._update(order, status="error", message="the account is closed", refund_due=time.time())
        elif order.recipient == "Test Silent":
            self._update(order, status="pending_external")
        else:
            self._deliver(order)

    def refunds_due(self) -> list[Order]:
        rows = self._database.execute(
            "SELECT * FROM orders WHERE anchor = ? AND refund_due <= ? ORDER BY refund_due",
            (self.terms.name, time.time()),
        )
        return [Order(**row) for row in rows]

    def end_refund(self, order: Order, refund_id: str | None) -> None:
        """Record the refund, or with None, that the money could not be sent back."""
        with self._database:
            if refund_id:
                self._update(order, status="refunded", refund_id=refund_id, refund_due=None)
            else:
                self._update(order, status="error", message="the refund failed", refund_due=None)

    def forget_funders(self) -> None:
        """Leave nobody to refund: what they paid is gone. Runs in the rail's transaction."""
        self._database.execute("UPDATE orders SET funder = NULL WHERE anchor = ?", (self.terms.name,))

    def all(self) -> list[Order]:
        rows = self._database.execute(
            "SELECT * FROM orders WHERE anchor = ? ORDER BY rowid", (self.terms.name,)
        )
        return [Order(*row) for row in rows]

    def deliveries(self) -> list[Delivery]:
        rows = self._database.execute(
            "SELECT order_id, recipient, amount, amount_out FROM deliveries WHERE anchor = ? ORDER BY rowid",
            (self.terms.name,),
        )
        return [Delivery(**row) for row in rows]

    def _deliver(self, order: Order) -> None:
        amounts = (format_amount(order.amount), self.terms.amount_out(order.amount))
        self._database.execute(
            "INSERT INTO deliveries VALUES (?, ?, ?, ?, ?)",
            (order.anchor, order.id, order.recipient, *amounts),
        )
        self._update(order, status="completed", completed_at=time.time())

    def _find(self, column: str, value: str) -> Order | None:
        row = self._database.execute(
            f"SELECT * FROM orders WHERE {column} = ? AND anchor = ?", (value, self.terms.name)
        ).fetchone()
        return Order(**row) if row else None

    def _update(self, order: Order, **changes: object) -> None:
        assignments = ", ".join(f"{column} = :{column}" for column in changes)
        self._database.execute(f"UPDATE orders SET {assignments} WHERE id = :id", {"id": order.id, **changes})
