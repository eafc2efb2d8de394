"""Building, signing and reading transaction envelopes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple, cast

import stellar_sdk as sdk
from stellar_sdk import xdr
from stellar_sdk.decorated_signature import DecoratedSignature
from stellar_sdk.operation import Operation

from bridge.movement import NO_MEMO, Memo, Movement, tag_of
from bridge.records import TransactionRecord
from bridge.signing import MOST_CHANNELS, Signer
from ledger import Asset, format_amount

_KIND = xdr.EnvelopeType.ENVELOPE_TYPE_TX
# The same accounts come again and again, and the SDK takes longer to read an address than to sign.
_account = lru_cache(maxsize=2 * MOST_CHANNELS)(sdk.MuxedAccount.from_account)
_public_key = lru_cache(maxsize=2 * MOST_CHANNELS)(sdk.StrKey.decode_ed25519_public_key)


class Slot(NamedTuple):
    """An account and one of its sequence numbers. The network lets one transaction use it, ever."""

    account: str
    sequence: int


class Envelope(NamedTuple):
    hash: str
    pays: bool
    max_time: int
    xdr: str


@dataclass(frozen=True)
class Builder:
    network_passphrase: str
    signer: Signer
    max_fee: int  # Stroops per operation. A bid is a ceiling: the network charges the going rate.

    async def payment(self, movement: Movement, sender: str, slot: Slot, max_time: int) -> Envelope:
        source = sdk.MuxedAccount(sender, movement.source_id)
        asset, amount = sdk_asset(movement.source.asset), format_amount(movement.amount)
        pay = sdk.Payment(_account(movement.destination), asset, amount, source)
        return await self.build(slot, [pay], max_time, movement.memo)

    async def cancellation(self, slot: Slot, max_time: int) -> Envelope:
        """A transaction that does nothing but use the slot up."""
        return await self.build(slot, [sdk.BumpSequence(0)], max_time)

    async def build(
        self, slot: Slot, operations: Sequence[Operation], max_time: int, memo: Memo = NO_MEMO
    ) -> Envelope:
        bounds = sdk.Preconditions(sdk.TimeBounds(0, max_time))
        fee = self.max_fee * len(operations)
        source = _account(slot.account)
        transaction = sdk.Transaction(source, slot.sequence, fee, operations, _sdk_memo(memo), bounds)
        # Converted once. The SDK's own envelope would do that for the hash, and again for its text.
        body = cast(xdr.Transaction, transaction.to_xdr_object())
        network = xdr.Hash(sdk.Network(self.network_passphrase).network_id())
        tagged = xdr.TransactionSignaturePayloadTaggedTransaction(_KIND, body)
        digest = sha256(xdr.TransactionSignaturePayload(network, tagged).to_xdr_bytes()).digest()
        signers = [slot.account, *(each.source.account_id for each in operations if each.source)]
        signatures = [
            DecoratedSignature(_public_key(each)[-4:], await self.signer.sign(each, digest)).to_xdr_object()
            for each in dict.fromkeys(signers)
        ]
        envelope = xdr.TransactionEnvelope(_KIND, v1=xdr.TransactionV1Envelope(body, signatures))
        pays = any(isinstance(each, sdk.Payment) for each in operations)
        return Envelope(digest.hex(), pays, max_time, envelope.to_xdr())


def payments_in(transaction: TransactionRecord) -> set[tuple[str, str | None]]:
    """The sender and tag of each payment in a transaction, whoever built it."""
    # The network matters only to the hash, which is not wanted here.
    parsed = sdk.TransactionBuilder.from_xdr(transaction.envelope_xdr, "")
    if isinstance(parsed, sdk.FeeBumpTransactionEnvelope):
        parsed = parsed.transaction.inner_transaction_envelope
    inner = parsed.transaction
    senders = (each.source or inner.source for each in inner.operations if isinstance(each, sdk.Payment))
    return {(each.account_id, tag_of(each.account_muxed_id, transaction.memo)) for each in senders}


@lru_cache
def sdk_asset(asset: Asset) -> sdk.Asset:
    return sdk.Asset(asset.code, asset.issuer)


def _sdk_memo(memo: Memo) -> sdk.Memo:
    match memo.kind:
        case "id":
            return sdk.IdMemo(int(memo.value))
        case "text":
            return sdk.TextMemo(bytes.fromhex(memo.value))
        case "hash":
            return sdk.HashMemo(bytes.fromhex(memo.value))
        case "none":
            return sdk.NoneMemo()
    raise ValueError(f"a payment cannot carry a memo of type {memo.kind}")
