"""A submitted envelope, decoded and with its signatures verified, once."""

import re
from base64 import b64decode, b64encode
from dataclasses import dataclass, replace
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

from stellar_sdk import Keypair, StrKey, xdr
from stellar_sdk.exceptions import BadSignatureError
from stellar_sdk.xdr import Memo

from corridor.sandbox.network.operations import (
    NATIVE,
    AccountMerge,
    BumpSequence,
    ChangeTrust,
    CreateAccount,
    ManageData,
    Operation,
    Party,
    Payment,
)

PASSPHRASE = "Corridor Sandbox Network ; January 2027"

_NETWORK_ID = sha256(PASSPHRASE.encode()).digest()
# The same few accounts come again and again, and the SDK's base32 is slow.
_address = lru_cache(maxsize=10_000)(StrKey.encode_ed25519_public_key)
_key = lru_cache(maxsize=10_000)(Keypair.from_public_key)


class MalformedEnvelope(Exception):
    """The text is not a transaction envelope."""


class NotModelled(Exception):
    """The envelope uses a part of Stellar that the sandbox lacks. The message names it."""


class Bounds(NamedTuple):
    minimum: int
    maximum: int  # zero means none


@dataclass(frozen=True, slots=True)
class Signed:
    """A transaction, or the fee bump around one: who offers what fee, and who signed."""

    hash: str
    source: Party
    fee: int
    signatures: list[str]
    signers: set[str]  # those of the accounts it needs that did sign

    @property
    def has_extra_signatures(self) -> bool:
        return len(self.signatures) > len(self.signers)


@dataclass(frozen=True, slots=True)
class Envelope:
    xdr: str
    inner: Signed
    fee_bump: Signed | None
    sequence: int
    time_bounds: Bounds | None
    ledger_bounds: Bounds | None
    memo: Memo
    operations: list[Operation]

    @property
    def outer(self) -> Signed:
        """The layer that pays the fee and gives the transaction its hash."""
        return self.fee_bump or self.inner

    @property
    def source(self) -> str:
        return self.inner.source.account

    @property
    def size(self) -> int:
        """The room it takes in a ledger. A fee bump counts as an operation."""
        return len(self.operations) + (1 if self.fee_bump else 0)

    @property
    def bid(self) -> float:
        return self.outer.fee / self.size


def decode_envelope(text: str) -> Envelope:
    try:
        raw = b64decode(text, validate=True)
        envelope = xdr.TransactionEnvelope.from_xdr_bytes(raw)
        # The SDK reads more leniently than the network does, such as past bad padding.
        canonical = envelope.to_xdr_bytes() == raw
    except Exception as error:  # the XDR reader has no error type of its own
        raise MalformedEnvelope from error
    if canonical and envelope.v1:
        return _transaction(text, envelope.v1)
    if canonical and envelope.v0:
        return _transaction(text, _as_v1(envelope.v0))
    if canonical and (bump := envelope.fee_bump) and bump.tx.inner_tx.v1:
        source = _party(bump.tx.fee_source)
        digest = _digest(xdr.EnvelopeType.ENVELOPE_TYPE_TX_FEE_BUMP, bump.tx.to_xdr_bytes())
        fee_bump = _signed(digest, source, bump.tx.fee.int64, bump.signatures, {source.account})
        return replace(_transaction(text, bump.tx.inner_tx.v1), fee_bump=fee_bump)
    raise MalformedEnvelope


def _transaction(text: str, envelope: xdr.TransactionV1Envelope) -> Envelope:
    transaction = envelope.tx
    source = _party(transaction.source_account)
    operations = [_operation(operation, source) for operation in transaction.operations]
    if transaction.ext.v != 0:
        raise NotModelled("Soroban resources")
    time_bounds, ledger_bounds = _bounds(transaction.cond)
    digest = _digest(xdr.EnvelopeType.ENVELOPE_TYPE_TX, transaction.to_xdr_bytes())
    needed = {source.account} | {operation.source.account for operation in operations}
    return Envelope(
        xdr=text,
        inner=_signed(digest, source, transaction.fee.uint32, envelope.signatures, needed),
        fee_bump=None,
        sequence=transaction.seq_num.sequence_number.int64,
        time_bounds=time_bounds,
        ledger_bounds=ledger_bounds,
        memo=transaction.memo,
        operations=operations,
    )


def _as_v1(envelope: xdr.TransactionV0Envelope) -> xdr.TransactionV1Envelope:
    # The protocol defines v0 as v1 without the four bytes that give the source's key type.
    return xdr.TransactionV1Envelope.from_xdr_bytes(bytes(4) + envelope.to_xdr_bytes())


def _digest(kind: xdr.EnvelopeType, body: bytes) -> bytes:
    return sha256(_NETWORK_ID + kind.to_xdr_bytes() + body).digest()


def _signed(
    digest: bytes, source: Party, fee: int, signatures: list[xdr.DecoratedSignature], needed: set[str]
) -> Signed:
    return Signed(
        hash=digest.hex(),
        source=source,
        fee=fee,
        signatures=[b64encode(each.signature.signature).decode() for each in signatures],
        signers={account for account in needed if _has_signed(account, digest, signatures)},
    )


def _has_signed(account: str, digest: bytes, signatures: list[xdr.DecoratedSignature]) -> bool:
    # Without set_options, an account's one signer is its master key.
    key = _key(account)
    hint = key.raw_public_key()[-4:]
    for each in signatures:
        if each.hint.signature_hint == hint:
            try:
                key.verify(digest, each.signature.signature)
            except BadSignatureError:
                continue
            return True
    return False


def _bounds(conditions: xdr.Preconditions) -> tuple[Bounds | None, Bounds | None]:
    times, ledgers = conditions.time_bounds, None
    if more := conditions.v2:
        if more.min_seq_num or more.min_seq_age.duration.uint64 or more.min_seq_ledger_gap.uint32:
            raise NotModelled("preconditions on the minimum sequence number, its age or its gap")
        if more.extra_signers:
            raise NotModelled("extra signers")
        times, ledgers = more.time_bounds, more.ledger_bounds
    return (
        Bounds(times.min_time.time_point.uint64, times.max_time.time_point.uint64) if times else None,
        Bounds(ledgers.min_ledger.uint32, ledgers.max_ledger.uint32) if ledgers else None,
    )


def _operation(operation: xdr.Operation, default_source: Party) -> Operation:
    source = _party(operation.source_account) if operation.source_account else default_source
    body = operation.body
    if payment := body.payment_op:
        return Payment(source, _party(payment.destination), _asset(payment.asset), payment.amount.int64)
    if create := body.create_account_op:
        return CreateAccount(source, _account(create.destination), create.starting_balance.int64)
    if into := body.destination:
        return AccountMerge(source, _party(into))
    if trust := body.change_trust_op:
        if trust.line.liquidity_pool:
            raise NotModelled("liquidity pools")
        return ChangeTrust(source, _asset(trust.line), trust.limit.int64)
    if bump := body.bump_sequence_op:
        return BumpSequence(source, bump.bump_to.sequence_number.int64)
    if data := body.manage_data_op:
        value = b64encode(data.data_value.data_value).decode() if data.data_value else None
        return ManageData(source, data.data_name.string64.decode("latin-1"), value)
    raise NotModelled(f"the {body.type.name.lower()} operation")


def _asset(asset: xdr.Asset | xdr.ChangeTrustAsset) -> str:
    if short := asset.alpha_num4:
        code, issuer, pattern = short.asset_code.asset_code4, short.issuer, rb"[A-Za-z0-9]{1,4}"
    elif long := asset.alpha_num12:
        code, issuer, pattern = long.asset_code.asset_code12, long.issuer, rb"[A-Za-z0-9]{5,12}"
    else:
        return NATIVE
    code = code.rstrip(b"\0")
    return f"{code.decode()}:{_account(issuer)}" if re.fullmatch(pattern, code) else ""


def _account(account: xdr.AccountID) -> str:
    return _address(account.to_xdr_bytes()[-32:])


def _party(account: xdr.MuxedAccount) -> Party:
    if account.ed25519:
        return Party(_address(account.ed25519.uint256))
    packed = account.to_xdr_bytes()  # Its type, its id and its key. An M address has the id last.
    number, key = packed[4:12], packed[12:]
    return Party(_address(key), StrKey.encode_med25519_public_key(key + number), int.from_bytes(number))
