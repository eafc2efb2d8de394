"""SEP-12: the senders and recipients that each client has registered."""

import sqlite3
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import orjson
from aiohttp import web

from corridor.sandbox.anchor.login import Login, parse_memo
from corridor.sandbox.anchor.terms import Terms
from corridor.sandbox.serving import Json, Refusal, optional_text, read_body, reply

SENDER = "sep31-sender"
RECEIVER = "sep31-receiver"

_NAME_FIELDS = ("first_name", "last_name")
_SCHEMA = """
CREATE TABLE IF NOT EXISTS customers (
    id TEXT PRIMARY KEY,
    anchor TEXT NOT NULL,
    client TEXT NOT NULL,
    memo TEXT NOT NULL,
    fields BLOB NOT NULL,
    UNIQUE (anchor, client, memo)
)
"""


@dataclass(frozen=True)
class Customer:
    id: str
    memo: str
    fields: dict[str, str]

    @property
    def name(self) -> str:
        return " ".join(self.fields[field] for field in _NAME_FIELDS)


class Customers:
    def __init__(self, database: sqlite3.Connection, terms: Terms, login: Login) -> None:
        self._database = database
        self._terms = terms
        self._login = login
        self._required = {SENDER: _NAME_FIELDS, RECEIVER: _NAME_FIELDS + terms.bank_fields}
        database.execute(_SCHEMA)

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/kyc/customer", self._get), web.put("/kyc/customer", self._put)]

    def accepted(self, client: str, customer_id: str | None, kind: str) -> Customer:
        customer = self._find(client, "id", customer_id) if customer_id else None
        if customer is None or self._missing(customer.fields, kind):
            raise Refusal("customer_info_needed", type=kind)
        return customer

    async def _get(self, request: web.Request) -> web.Response:
        client = self._login.client(request)
        kind = self._kind(request.query)
        customer = self._named(client, request.query)
        body: Json = {"id": customer.id} if customer else {}
        missing = self._missing(customer.fields if customer else {}, kind)
        if not missing:
            return reply(body | {"status": "ACCEPTED"})
        fields = {name: _describe(name) for name in missing}
        if kind == RECEIVER:
            fields |= {name: _describe(name) | {"optional": True} for name in self._terms.optional_fields}
        return reply(body | {"status": "NEEDS_INFO", "fields": fields})

    async def _put(self, request: web.Request) -> web.Response:
        client = self._login.client(request)
        body = await read_body(request)
        self._kind(body)
        customer = self._named(client, body) or Customer(str(uuid.uuid4()), _memo(client, body), {})
        known = self._required[RECEIVER] + self._terms.optional_fields
        fields = customer.fields | {name: value for name in known if (value := optional_text(body, name))}
        with self._database:
            self._database.execute(
                "REPLACE INTO customers VALUES (?, ?, ?, ?, ?)",
                (customer.id, self._terms.name, client, customer.memo, orjson.dumps(fields)),
            )
        return reply({"id": customer.id}, 202)

    def _kind(self, parameters: Mapping[str, Any]) -> str:
        kind = optional_text(parameters, "type") or RECEIVER
        if kind not in self._required:
            raise Refusal(f"'type' must be {SENDER} or {RECEIVER}")
        return kind

    def _missing(self, fields: Mapping[str, str], kind: str) -> list[str]:
        return [name for name in self._required[kind] if name not in fields]

    def _named(self, client: str, parameters: Mapping[str, Any]) -> Customer | None:
        customer_id = optional_text(parameters, "id")
        if customer_id is None:
            return self._find(client, "memo", _memo(client, parameters))
        if optional_text(parameters, "memo"):
            raise Refusal("name a customer by 'id' or by 'memo', not both")
        customer = self._find(client, "id", customer_id)
        if customer is None:
            raise Refusal("customer not found", 404)
        return customer

    def _find(self, client: str, column: str, value: str) -> Customer | None:
        row = self._database.execute(
            f"SELECT * FROM customers WHERE anchor = ? AND client = ? AND {column} = ?",
            (self._terms.name, client, value),
        ).fetchone()
        return Customer(row["id"], row["memo"], orjson.loads(row["fields"])) if row else None


def _memo(client: str, parameters: Mapping[str, Any]) -> str:
    """Return the memo that tells a client's customers apart. Without one, the customer is the client."""
    if optional_text(parameters, "memo_type") not in (None, "id"):
        raise Refusal("'memo_type' must be id")
    login_memo = client.partition(":")[2]
    text = optional_text(parameters, "memo")
    memo = str(parse_memo(text)) if text else login_memo
    if login_memo and memo != login_memo:
        raise Refusal("'memo' must be the one in the token")
    return memo


def _describe(field: str) -> Json:
    return {"type": "string", "description": field.replace("_", " ")}
