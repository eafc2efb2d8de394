"""Funding and refunds by payments on Stellar."""

import sqlite3
from base64 import b64decode
from contextlib import aclosing

from stellar_sdk import Account, Asset, Keypair, TransactionBuilder

from corridor.sandbox.anchor.horizon_client import HorizonClient
from corridor.sandbox.anchor.orders import Funding, Order, Orders
from corridor.sandbox.formats import format_amount, parse_amount
from corridor.sandbox.serving import Json

# High enough that a refund gets into a full ledger.
_REFUND_BID = 1_000_000
_SCHEMA = """
CREATE TABLE IF NOT EXISTS cursors (account TEXT PRIMARY KEY, cursor TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS refund_envelopes (order_id TEXT PRIMARY KEY, envelope TEXT NOT NULL);
"""


class StellarRail:
    def __init__(
        self, database: sqlite3.Connection, horizon: HorizonClient, orders: Orders, keypair: Keypair
    ) -> None:
        self._database = database
        self._horizon = horizon
        self._orders = orders
        self._keypair = keypair
        database.executescript(_SCHEMA)

    async def watch(self) -> None:
        account = self._orders.account
        row = self._database.execute("SELECT cursor FROM cursors WHERE account = ?", (account,)).fetchone()
        cursor = row["cursor"] if row else "0"
        stream = self._horizon.stream(f"/accounts/{account}/payments", cursor=cursor, join="transactions")
        async with aclosing(stream) as payments:
            async for payment in payments:
                with self._database:
                    if payment["type"] == "payment" and payment["transaction_successful"]:
                        self._orders.receive(_funding(payment))
                    self._database.execute(
                        "REPLACE INTO cursors VALUES (?, ?)", (account, payment["paging_token"])
                    )

    async def refund(self, order: Order) -> str | None:
        """Send the money back, once: an order only ever has one envelope, stored before it is sent."""
        row = self._database.execute(
            "SELECT envelope FROM refund_envelopes WHERE order_id = ?", (order.id,)
        ).fetchone()
        if row:
            return await self._horizon.submit(row["envelope"])
        envelope = self._sign_refund(order, await self._horizon.sequence(self._orders.account))
        with self._database:
            self._database.execute("INSERT INTO refund_envelopes VALUES (?, ?)", (order.id, envelope))
        return await self._horizon.submit(envelope)

    def _sign_refund(self, order: Order, sequence: int) -> str:
        if order.funder is None:
            raise ValueError(f"order {order.id} was not funded on Stellar")
        transaction = (
            TransactionBuilder(Account(self._orders.account, sequence), self._horizon.passphrase, _REFUND_BID)
            .append_payment_op(
                order.funder, Asset(*self._orders.asset.split(":")), format_amount(order.amount)
            )
            .add_hash_memo(b64decode(order.memo))
            .add_time_bounds(0, 0)  # it must outlast any downtime
            .build()
        )
        transaction.sign(self._keypair)
        return transaction.to_xdr()


def _funding(payment: Json) -> Funding:
    return Funding(
        id=payment["transaction_hash"],
        funder=payment.get("from_muxed", payment["from"]),
        destination=payment["to"],
        memo_type=payment["transaction"]["memo_type"],
        memo=payment["transaction"].get("memo", ""),
        asset=f"{payment.get('asset_code')}:{payment.get('asset_issuer')}",
        amount=parse_amount(payment["amount"]),
    )
