"""Conformance benches on the sandbox's network."""

from base64 import b64decode
from dataclasses import replace

from stellar_sdk import HashMemo, IdMemo, Payment, TextMemo

from anchors.conformance import Bench
from ledger import format_amount

MEMOS = {
    "text": TextMemo,
    "id": lambda memo: IdMemo(int(memo)),
    "hash": lambda memo: HashMemo(b64decode(memo)),
}


def bench_for(stellar, payer, request, *, connect, orders):
    """The sandbox's anchors and the example partner fail on the same two names."""

    async def pay(where, asset, amount):
        payment, memo = Payment(where.account, stellar.usdc, format_amount(amount)), MEMOS[where.memo_type]
        await stellar.send(payer, payment, prepare=lambda builder: builder.add_memo(memo(where.memo)))

    async def count_orders():
        return len(orders())

    def to(name, offset):
        return replace(
            request, recipient=replace(request.recipient, id=request.recipient.id + offset, name=name)
        )

    return Bench(
        connect=connect,
        request=request,
        refused=to("Test Refuse", 1),
        failing=to("Test Fail", 2),
        pay=pay,
        count_orders=count_orders,
    )
