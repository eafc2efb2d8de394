"""What can go wrong with one request. Each returns the reply that Corridor gets, or None to stay out."""

import struct
from base64 import b64encode

from tests.simulation.wires import HANG_UP, Reply, problem

_BAD_SEQUENCE = b64encode(struct.pack(">qii", 100, -5, 0)).decode()  # A result: fee, txBAD_SEQ, no extension.


async def _lose_request(wire, call, dice):
    return HANG_UP


async def _lose_reply(wire, call, dice):
    await wire.forward(call)
    return HANG_UP


async def _time_out(wire, call, dice):
    if dice.random() < 0.5:
        await wire.forward(call)
    return problem(504, "timeout")


async def _try_again_later(wire, call, dice):
    if dice.random() < 0.5:  # Another node has it.
        await wire.forward(call)
    return Reply.of(503, {"tx_status": "TRY_AGAIN_LATER", "hash": "0" * 64})


async def _false_bad_sequence(wire, call, dice):
    if (reply := await wire.forward(call)).status not in (201, 409):
        return None  # It was not queued, so the refusal might be true.
    return Reply.of(400, reply.json | {"tx_status": "ERROR", "error_result_xdr": _BAD_SEQUENCE})


SPOILERS = {
    "lost request": _lose_request,
    "lost reply": _lose_reply,
    "504": _time_out,
    "TRY_AGAIN_LATER": _try_again_later,
    "false tx_bad_seq": _false_bad_sequence,
}
