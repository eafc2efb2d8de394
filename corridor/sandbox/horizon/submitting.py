"""The endpoints that change the network: both forms of submission, and friendbot."""

import asyncio
from base64 import b64encode

from aiohttp import web
from stellar_sdk import StrKey

from corridor.sandbox.horizon import resources
from corridor.sandbox.horizon.feeds import base_url, hal_reply
from corridor.sandbox.horizon.problems import Problem, allow_parameters, invalid
from corridor.sandbox.network.core import Network
from corridor.sandbox.network.envelopes import Envelope, MalformedEnvelope, NotModelled, decode_envelope
from corridor.sandbox.network.friendbot import STARTING_BALANCE, Friendbot
from corridor.sandbox.network.history import Included
from corridor.sandbox.network.results import Result
from corridor.sandbox.network.rules import BASE_FEE, fee_at
from corridor.sandbox.serving import Json, read_body, reply, required_text

SUBMISSION_SECONDS = 30

_FORMS = ("application/x-www-form-urlencoded", "multipart/form-data")
_STATUSES = {"PENDING": 201, "DUPLICATE": 409, "TRY_AGAIN_LATER": 503}


class Submitting:
    def __init__(self, network: Network, friendbot: Friendbot) -> None:
        self._network = network
        self._friendbot = friendbot

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/transactions", self._submit),
            web.post("/transactions_async", self._submit_async),
            web.get("/friendbot", self._fund, allow_head=False),
            web.post("/friendbot", self._fund),
        ]

    async def _submit(self, request: web.Request) -> web.Response:
        envelope = await _read_envelope(request)
        included = self._network.history.transaction(envelope.outer.hash) or await self._land(envelope)
        if not included.record["successful"]:
            raise _failed(envelope, included.result_codes, included.record["result_xdr"])
        return hal_reply(resources.transaction(base_url(request), included.record))

    async def _submit_async(self, request: web.Request) -> web.Response:
        envelope = await _read_envelope(request)
        admission = self._network.submit(envelope)
        if isinstance(admission, Result):
            result_xdr = _refusal_xdr(envelope, admission)
            return reply(
                {"error_result_xdr": result_xdr, "tx_status": "ERROR", "hash": envelope.outer.hash}, 400
            )
        return reply({"tx_status": admission, "hash": envelope.outer.hash}, _STATUSES[admission])

    async def _fund(self, request: web.Request) -> web.Response:
        allow_parameters(request, ["addr"])
        address = required_text({**await read_body(request), **request.query}, "addr")
        if not StrKey.is_valid_ed25519_public_key(address):
            raise invalid("addr", "must be an address that starts with G")
        account = self._network.accounts.get(address)
        if account and account.balance >= STARTING_BALANCE:
            raise Problem("bad_request", "account already funded to starting balance")
        included = await self._inclusion(await self._friendbot.fund(address))
        return hal_reply(resources.transaction(base_url(request), included.record))

    async def _land(self, envelope: Envelope) -> Included:
        admission = self._network.submit(envelope)
        if isinstance(admission, Result):
            raise _failed(envelope, admission.codes(), _refusal_xdr(envelope, admission))
        # Horizon waits even for an envelope that was told to try again later, and never re-sends it.
        try:
            async with asyncio.timeout(SUBMISSION_SECONDS):
                return await self._inclusion(envelope.outer.hash)
        except TimeoutError:
            raise Problem(
                "transaction_submission_timeout",
                "The transaction is in no ledger yet. It may still land: look it up by its hash.",
                504,
                hash=envelope.outer.hash,
                envelope_xdr=envelope.xdr,
            ) from None

    async def _inclusion(self, transaction_hash: str) -> Included:
        while (included := self._network.history.transaction(transaction_hash)) is None:
            await self._network.next_ledger()
        return included


async def _read_envelope(request: web.Request) -> Envelope:
    allow_parameters(request, ["tx"])
    if request.body_exists and request.content_type not in _FORMS:
        raise Problem("unsupported_media_type", "Send the envelope as the form field tx.", 415)
    text = {**request.query, **await read_body(request)}.get("tx", "")
    try:
        return decode_envelope(text)
    except MalformedEnvelope:
        detail = "The field tx must be a TransactionEnvelope in base64 XDR."
        raise Problem("transaction_malformed", detail, envelope_xdr=text) from None
    except NotModelled as feature:
        raise Problem("not_modelled", f"The sandbox does not model {feature}.", envelope_xdr=text) from None


def _refusal_xdr(envelope: Envelope, refusal: Result) -> str:
    # A refusal states the fee that would have been due, although none is charged.
    return b64encode(refusal.to_xdr(envelope, max(0, fee_at(envelope, BASE_FEE)))).decode()


def _failed(envelope: Envelope, result_codes: Json, result_xdr: str) -> Problem:
    return Problem(
        "transaction_failed",
        "The transaction was refused or failed. See extras.result_codes.",
        envelope_xdr=envelope.xdr,
        result_codes=result_codes,
        result_xdr=result_xdr,
    )
