"""Payments that are caught on their way, and arrive later."""

import asyncio
from functools import lru_cache
from urllib.parse import parse_qs

import orjson
import stellar_sdk as sdk

from tests.simulation.routes import stroops
from tests.simulation.wires import problem


class Holdup:
    """Catches the next payment that `wanted` accepts. Until it is delivered, every copy of it gets a 504."""

    def __init__(self, wire, holdups, wanted):
        self._wire = wire
        self._holdups = holdups  # Those that are open.
        self._wanted = wanted
        self._call = None
        self.amount = None
        self.caught = asyncio.Event()
        self.sent_again = asyncio.Event()  # The same amount, in this envelope or another.
        holdups.append(self)
        wire.rules.append(self._rule)

    async def deliver(self):
        """Let go. True if there was a payment to deliver."""
        if self not in self._holdups:
            return False
        self._holdups.remove(self)
        self._wire.rules.remove(self._rule)
        if self._call:
            await self._wire.forward(self._call)
        return self._call is not None

    async def _rule(self, call):
        if self._call is None:
            if (payment := payment_in(call)) is None or not self._wanted(*payment):
                return None
            self._call, self.amount = call, payment[0]
            self.caught.set()
        elif call.body == self._call.body:
            self.sent_again.set()
        else:
            if not self.sent_again.is_set() and (payment_in(call) or [None])[0] == self.amount:
                self.sent_again.set()
            return None
        return problem(504, "timeout")


def payment_in(call):
    """The amount and the destination of an envelope's payment, or of a funding on the far side."""
    if call.method == "PUT":
        funding = orjson.loads(call.body)
        return stroops(funding["amount"]), funding["destination"]
    if call.method != "POST" or not call.path.startswith("/transactions"):
        return None
    return _payment_in_envelope(call.body)


@lru_cache(maxsize=16)  # Every open holdup asks about the same request.
def _payment_in_envelope(form):
    envelope = sdk.TransactionBuilder.from_xdr(parse_qs(form.decode())["tx"][0], "")
    if isinstance(envelope, sdk.FeeBumpTransactionEnvelope):
        envelope = envelope.transaction.inner_transaction_envelope
    payment = envelope.transaction.operations[0]
    if not isinstance(payment, sdk.Payment) or payment.asset.is_native():
        return None
    return stroops(payment.amount), payment.destination.account_id
