"""Funding and refunds by payments on Stellar."""

import sqlite3
from base64 import b64decode
from contextlib import aclosing

from stellar_sdk import Account, Asset, HashMemo, IdMemo, Keypair, TransactionBuilder, TransactionEnvelope

from corridor.sandbox.anchor.horizon_client import HorizonClient, HorizonError
from corridor.sandbox.anchor.order_book import Order, OrderBook
from corridor.sandbox.anchor.orders import Funding, Orders
from corridor.sandbox.formats import format_amount, parse_amount, parse_time
from corridor.sandbox.serving import Json

# High enough to get into a full ledger.
BID = 1_000_000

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
        # Until the first order, no payment can match.
        await self._orders.in_use.wait()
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
        """Send the money back, once: an order has one envelope that can land, stored before it is sent."""
        if order.funder is None:
            return None
        row = self._database.execute(
            "SELECT envelope FROM refund_envelopes WHERE order_id = ?", (order.id,)
        ).fetchone()
        envelope = row["envelope"] if row else await self._store_refund(order, order.funder)
        try:
            return await self._horizon.submit(envelope)
        except HorizonError as error:
            if error.result_code == "tx_bad_seq" and await self._is_displaced(envelope):
                with self._database:
                    self._database.execute("DELETE FROM refund_envelopes WHERE order_id = ?", (order.id,))
            raise

    async def _is_displaced(self, envelope: str) -> bool:
        """Whether another transaction has its sequence number, as after a stale read of the account.

        The refusal alone proves nothing: a Horizon that lags gives it to an envelope that has landed.
        """
        ours = TransactionEnvelope.from_xdr(envelope, self._horizon.passphrase)
        landed = await self._horizon.transaction_at(self._orders.account, ours.transaction.sequence)
        return landed is not None and landed.get("inner_transaction", landed)["hash"] != ours.hash_hex()

    async def _store_refund(self, order: Order, funder: str) -> str:
        account = await self._horizon.account(self._orders.account)
        if account is None:
            raise HorizonError(f"{self._orders.account} is gone: if the network was reset, start again")
        source = Account(self._orders.account, int(account["sequence"]))
        memo = IdMemo(int(order.memo)) if order.memo_type == "id" else HashMemo(b64decode(order.memo))
        transaction = (
            TransactionBuilder(source, self._horizon.passphrase, BID)
            .append_payment_op(
                funder, Asset(*self._orders.asset.split(":")), format_amount(order.refund_amount)
            )
            .add_memo(memo)
            .add_time_bounds(0, 0)  # it must outlast any downtime
            .build()
        )
        transaction.sign(self._keypair)
        envelope = transaction.to_xdr()
        with self._database:
            self._database.execute("INSERT INTO refund_envelopes VALUES (?, ?)", (order.id, envelope))
        return envelope


def forget_network(database: sqlite3.Connection, anchor: str, account: str) -> None:
    """Drop what an anchor knows of a network that was reset."""
    book = OrderBook(database, anchor)
    database.executescript(_SCHEMA)
    with database:
        database.execute("DELETE FROM cursors WHERE account = ?", (account,))
        database.execute(
            "DELETE FROM refund_envelopes WHERE order_id IN (SELECT id FROM orders WHERE anchor = ?)",
            (anchor,),
        )
        book.forget_funders()


def _funding(payment: Json) -> Funding:
    return Funding(
        id=payment["transaction_hash"],
        funder=payment.get("from_muxed", payment["from"]),
        destination=payment["to"],
        memo_type=payment["transaction"]["memo_type"],
        memo=payment["transaction"].get("memo", ""),
        asset=f"{payment.get('asset_code')}:{payment.get('asset_issuer')}",
        amount=parse_amount(payment["amount"]),
        at=parse_time(payment["created_at"]),
    )
