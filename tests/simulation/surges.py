"""A real fee surge: rivals fill the ledgers, and the sandbox's own rules decide who gets in at what price."""

import asyncio
import time
from contextlib import suppress

import stellar_sdk as sdk

from tests.simulation.outside import MOST_OPERATIONS

_BASE_FEE = 100


async def outbid(outside, bid, ledgers):
    """Returns whether an envelope of Corridor's paid more, or was priced out of a ledger."""
    wire, queued = outside.wires["horizon"], []

    async def watch(call):
        if call.method != "POST":
            return None
        reply = await wire.forward(call)
        if reply.status == 201:
            queued.append((reply.json["hash"], await outside.stellar.latest_ledger()))
        return reply

    rivals = [asyncio.create_task(_keep_bidding(outside, rival, bid)) for rival in outside.rivals]
    try:
        with wire.ruled_by(watch):
            await outside.ledgers(ledgers)
    finally:
        for rival in rivals:
            rival.cancel()
        await asyncio.wait(rivals)
    await outside.ledgers(1)
    for transaction, queued_by in queued:
        landed = await outside.stellar.get(f"/transactions/{transaction}")
        if landed.status == 200 and landed.body["ledger"] <= queued_by + 1:
            if int(landed.body["fee_charged"]) > 2 * _BASE_FEE:  # A fee bump pays for two operations.
                return True
        elif await _was_full(outside, queued_by + 1):
            return True
    return False


async def _was_full(outside, sequence):
    ledger = (await outside.stellar.get(f"/ledgers/{sequence}")).body
    return ledger["tx_set_operation_count"] == ledger["max_tx_set_size"]


async def _keep_bidding(outside, rival, bid):
    filler = [sdk.BumpSequence(0)] * MOST_OPERATIONS
    while True:
        # New time bounds each time, since an envelope that was dropped is banned.
        times = 0, time.time_ns() // 1000
        envelope = await outside.stellar.build(rival, *filler, fee=bid, times=times)
        with suppress(TimeoutError):
            async with asyncio.timeout(5 * outside.sandbox.ledger_seconds):
                await outside.stellar.post(envelope)
