"""The senders and recipients that each client has registered, and whether they are accepted."""

import sqlite3
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace

import orjson

from corridor.sandbox.anchor.controls import FEW_READS, Controls

SENDER = "sep31-sender"
RECEIVER = "sep31-receiver"
WITHDRAWER = "sep6"

_NAME_FIELDS = ("first_name", "last_name")
_FURTHER_FIELDS = ("birth_date", "email_address")
_SCHEMA = """
CREATE TABLE IF NOT EXISTS customers (
    id TEXT PRIMARY KEY,
    anchor TEXT NOT NULL,
    owner TEXT NOT NULL,
    memo TEXT NOT NULL,
    fields BLOB NOT NULL,
    asked_for TEXT,
    reviews INTEGER NOT NULL,
    UNIQUE (anchor, owner, memo)
)
"""


@dataclass(frozen=True)
class Customer:
    id: str
    owner: str  # the account that logged in
    memo: str
    fields: dict[str, str]
    asked_for: str | None = None  # a field that an order turned out to need
    reviews: int = 0

    @property
    def name(self) -> str:
        return " ".join(self.fields.get(field, "") for field in _NAME_FIELDS)


class Customers:
    """A `client` is a login: an account, which sees all its customers, or "account:memo", which sees one."""

    def __init__(self, database: sqlite3.Connection, controls: Controls) -> None:
        self._database = database
        self._controls = controls
        self._terms = controls.terms
        database.execute(_SCHEMA)

    def with_id(self, client: str, customer_id: str) -> Customer | None:
        owner, _, memo = client.partition(":")
        customer = self._find(owner, "id", customer_id)
        return customer if customer and memo in ("", customer.memo) else None

    def with_memo(self, client: str, memo: str) -> Customer | None:
        return self._find(client.partition(":")[0], "memo", memo)

    def create(self, client: str, memo: str, given: Mapping[str, str]) -> Customer:
        return self.edit(Customer(str(uuid.uuid4()), client.partition(":")[0], memo, {}), given)

    def edit(self, customer: Customer, given: Mapping[str, str]) -> Customer:
        with self._database:
            return self._store(replace(customer, fields=customer.fields | dict(given)))

    def ask_for(self, customer: Customer, field: str) -> None:
        """Runs in the caller's transaction."""
        self._store(replace(customer, asked_for=field))

    def known_fields(self) -> list[str]:
        names = _NAME_FIELDS + self._terms.bank_fields + self._terms.optional_fields + _FURTHER_FIELDS
        return [name for name in names if name not in self._controls.quirks.dropped_fields]

    def optional_fields(self, kind: str) -> tuple[str, ...]:
        return self._terms.optional_fields if self._holds_bank_details(kind) else ()

    def missing(self, customer: Customer | None, kind: str) -> list[str]:
        required = [*_NAME_FIELDS, *(self._terms.bank_fields if self._holds_bank_details(kind) else ())]
        if customer and customer.name == "Test Info":
            required.append("birth_date")
        if customer and customer.asked_for and kind != SENDER:
            required.append(customer.asked_for)
        given, dropped = customer.fields if customer else {}, self._controls.quirks.dropped_fields
        return [name for name in required if name not in given and name not in dropped]

    def review(self, customer: Customer | None, kind: str) -> str:
        """Return the SEP-12 status. Each call brings a "Test Processing" nearer to acceptance."""
        if customer and customer.name == "Test Rejected":
            return "REJECTED"
        if customer is None or self.missing(customer, kind):
            return "NEEDS_INFO"
        if customer.name == "Test Processing" and customer.reviews < FEW_READS:
            with self._database:
                self._store(replace(customer, reviews=customer.reviews + 1))
            return "PROCESSING"
        return "ACCEPTED"

    def _holds_bank_details(self, kind: str) -> bool:
        return kind == WITHDRAWER or (kind == RECEIVER and not self._controls.quirks.bank_details_in_order)

    def _store(self, customer: Customer) -> Customer:
        self._database.execute(
            "REPLACE INTO customers VALUES (:id, :anchor, :owner, :memo, :fields, :asked_for, :reviews)",
            vars(customer) | {"anchor": self._terms.name, "fields": orjson.dumps(customer.fields)},
        )
        return customer

    def _find(self, owner: str, column: str, value: str) -> Customer | None:
        row = self._database.execute(
            f"SELECT * FROM customers WHERE anchor = ? AND owner = ? AND {column} = ?",
            (self._terms.name, owner, value),
        ).fetchone()
        if row is None:
            return None
        fields = orjson.loads(row["fields"])
        return Customer(row["id"], owner, row["memo"], fields, row["asked_for"], row["reviews"])
