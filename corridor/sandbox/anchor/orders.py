"""What becomes of an order, in either protocol, from its opening to its delivery or refund."""

import asyncio
import secrets
import sqlite3
import time
import uuid
from base64 import b64encode
from decimal import Decimal
from typing import Any, NamedTuple

from corridor.sandbox.anchor.controls import FEW_READS, Controls, whole_cents
from corridor.sandbox.anchor.customers import RECEIVER, WITHDRAWER, Customer, Customers
from corridor.sandbox.anchor.order_book import Delivery, Order, OrderBook
from corridor.sandbox.anchor.quotes import FEE, Quotes
from corridor.sandbox.anchor.terms import MIN_AMOUNT
from corridor.sandbox.formats import format_amount
from corridor.sandbox.serving import Refusal

# How long a "Test Return" order stays completed after a client has first seen it so.
RETURN_SECONDS = 2.0
# How long after its quote an unfunded order expires: a payment made in time may still be unread.
GRACE_SECONDS = 60.0

_UNPAYABLE = "this recipient cannot be paid"
_LATE_FIELD = "email_address"


class Funding(NamedTuple):
    """Money that arrived on either rail."""

    id: str  # a transaction hash, or a reference on the far side
    funder: str | None  # the Stellar address that a refund goes to
    destination: str
    memo_type: str
    memo: str
    asset: str
    amount: int
    at: float  # on Stellar, when its ledger closed


class Orders:
    def __init__(self, database: sqlite3.Connection, controls: Controls, account: str, asset: str) -> None:
        self._database = database
        self._controls = controls
        self.terms = controls.terms
        self.account = account
        self.asset = asset
        self.book = OrderBook(database, self.terms.name)
        self.customers = Customers(database, controls)
        self.quotes = Quotes(database, controls)
        # The anchor's background jobs sleep on these, so that an idle anchor costs nothing.
        self.in_use, self.owing = asyncio.Event(), asyncio.Event()
        self.to_announce: asyncio.Queue[Order] = asyncio.Queue()
        if self.book.is_in_use():
            self.in_use.set()
            self.owing.set()

    def open(
        self, client: str, customer: Customer, amount: int, quote_id: str | None, **details: Any
    ) -> Order:
        """`details` are further fields of the order."""
        if customer.name == "Test Refuse":
            raise Refusal(_UNPAYABLE)
        if self._controls.quirks.memos == "id":
            memo_type, memo = "id", str(secrets.randbits(63))
        else:
            memo_type, memo = "hash", b64encode(secrets.token_bytes(32)).decode()
        if self._controls.quirks.defers_instructions:
            details |= {"status": "incomplete", "reads_left": FEW_READS}
        order = Order(
            id=str(uuid.uuid4()),
            anchor=self.terms.name,
            client=client,
            recipient=customer.name,
            amount=amount,
            memo=memo,
            started_at=time.time(),
            memo_type=memo_type,
            customer_id=customer.id,
            **details,
        )
        with self._database:
            if quote_id:
                quote = self.quotes.use(client, quote_id, amount)
                order = order._replace(
                    quote_id=quote.id, expires_at=quote.expires_at, fee=FEE, amount_out=quote.buy
                )
            self.book.add(order)
            if not self.in_use.is_set():
                self.book.mark_in_use()
        self.in_use.set()
        return order

    def find(self, client: str, order_id: str) -> Order:
        order = self.book.find("id", order_id)
        if order is None or order.client != client:
            raise Refusal("transaction not found", 404)
        return order

    def show(self, client: str, order_id: str) -> Order:
        """Return the order to its client. Some orders move on only when they are read."""
        order = self.find(client, order_id)
        with self._database:
            if order.reads_left:
                return self._update(order, reads_left=order.reads_left - 1)
            if order.status == "incomplete":
                return self._prepare(order)
            if order.reads_left == 0:
                return self._deliver(order, self._customer(order))
            if order.status == "pending_sender" and self._is_late(order, time.time() - GRACE_SECONDS):
                return self._expire(order)
            # The bounce waits for this read, so that no client can miss the delivery before it.
            if order.recipient == "Test Return" and order.status == "completed" and order.refund_due is None:
                self._update(order, refund_amount=order.amount, refund_due=time.time() + RETURN_SECONDS)
        return order

    def set_callback(self, order: Order, url: str) -> None:
        with self._database:
            self._update(order, callback=url)

    def receive(self, funding: Funding) -> None:
        """Match money to the order that awaits it, if any. Runs in the rail's transaction."""
        if (funding.destination, funding.asset) != (self.account, self.asset):
            return
        order = self.book.find("memo", funding.memo)
        if order is None or (order.status, order.memo_type) != ("pending_sender", funding.memo_type):
            return
        customer = self._customer(order)
        if customer.name == "Test Unseen":
            return
        if self._is_late(order, funding.at):
            self._expire(order)
            return
        amount = order.amount or max(funding.amount, MIN_AMOUNT)
        order = self._update(
            order,
            recipient=customer.name,
            amount=amount,
            amount_out=order.amount_out or self._controls.convert(amount),
            funding_id=funding.id,
            funder=funding.funder,
            received=funding.amount,
        )
        if funding.amount == amount:
            self._pay_out(order, customer)
        else:
            expected, received = format_amount(amount), format_amount(funding.amount)
            self._update(order, status="error", message=f"expected {expected} but received {received}")

    def resume(self, customer: Customer) -> None:
        """Deliver the orders that waited for what this customer has now given."""
        if customer.asked_for in customer.fields:
            with self._database:
                for order in self.book.awaiting_details(customer.id):
                    self._deliver(order, customer)

    def end_refund(self, order: Order, refund_id: str | None) -> None:
        """Record the refund, or with None, that the money could not be sent back."""
        # The client may have set a callback while the refund was on its way.
        order = self.find(order.client, order.id)
        with self._database:
            order = self._update(order, refund_id=refund_id, refund_due=None)
            if refund_id is None:
                self._update(order, status="error", message="the refund failed")
            elif order.refund_amount + order.refund_fee == order.amount:
                self._update(order, status="refunded")
            elif self._controls.quirks.pauses_after_partial_refund:
                self._update(order, status="pending_anchor", reads_left=FEW_READS)
            else:
                self._deliver(order, self._customer(order))

    def _prepare(self, order: Order) -> Order:
        customer = self._customer(order)
        status = self.customers.review(customer, WITHDRAWER if order.kind else RECEIVER)
        if status == "REJECTED" or customer.name == "Test Refuse":
            return self._update(order, status="error", message=_UNPAYABLE, reads_left=None)
        if status == "ACCEPTED":
            return self._update(order, status="pending_sender", recipient=customer.name, reads_left=None)
        return order

    def _pay_out(self, order: Order, customer: Customer) -> None:
        match customer.name:
            case "Test Fail":
                self._update(order, status="error", message="the bank rejected the payout")
            case "Test Refund" | "Test Short":
                fee = order.amount * 6 // 100 if customer.name == "Test Short" else 0
                order = self._update(order, status="error", message="the account is closed")
                self._update(order, refund_amount=order.amount - fee, refund_fee=fee, refund_due=time.time())
            case "Test Partial":
                refund, converted = order.amount * 40 // 100, order.amount - order.fee
                rest = whole_cents(Decimal(order.amount_out or 0) * (converted - refund) / converted)
                order = self._update(order, refund_amount=refund, refund_due=time.time(), amount_out=rest)
                self._update(order, status="pending_receiver")
            case "Test Silent":
                self._update(order, status="pending_external")
            case "Test Strange":
                self._update(order, status="pending_compliance_review", reads_left=FEW_READS)
            case "Test Update" if _LATE_FIELD not in customer.fields:
                self.customers.ask_for(customer, _LATE_FIELD)
                self._update(order, status="pending_customer_info_update", message="more details are needed")
            case _:
                self._deliver(order, customer)

    def _deliver(self, order: Order, customer: Customer) -> Order:
        sender = self.customers.with_id(order.client, order.sender_id) if order.sender_id else None
        delivery = Delivery(
            order_id=order.id,
            recipient=customer.name,
            amount=format_amount(order.amount - order.refund_amount),
            amount_out=str(order.amount_out),
            account=order.account or customer.fields.get("bank_account_number"),
            sender=sender.name if sender else None,
        )
        self.book.add_delivery(delivery)
        return self._update(
            order,
            status="completed",
            recipient=customer.name,
            completed_at=time.time(),
            message=None,
            reads_left=None,
        )

    def _is_late(self, order: Order, moment: float) -> bool:
        expires_at = order.expires_at if self._controls.quirks.expires_orders else None
        return expires_at is not None and moment >= expires_at

    def _expire(self, order: Order) -> Order:
        return self._update(order, status="expired", message="the quote expired before a payment arrived")

    def _customer(self, order: Order) -> Customer:
        """Return the record as it is now, so that editing it redirects the order."""
        customer = self.customers.with_id(order.client, order.customer_id)
        if customer is None:
            raise LookupError(f"order {order.id} has lost its customer")
        return customer

    def _update(self, order: Order, **changes: Any) -> Order:
        order = self.book.update(order, **changes)
        if order.refund_due is not None:
            self.owing.set()
        if order.callback and "status" in changes:
            self.to_announce.put_nowait(order)
        return order
