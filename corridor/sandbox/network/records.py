"""Transactions and payments as Horizon records them. They are written once, when their ledger closes."""

from base64 import b64encode

from stellar_sdk import xdr

from corridor.sandbox.formats import format_amount, format_time
from corridor.sandbox.network.envelopes import Envelope
from corridor.sandbox.network.ledgers import LEDGER_STEP, Applied
from corridor.sandbox.network.operations import NATIVE, AccountMerge, CreateAccount, Party, Transfer
from corridor.sandbox.serving import Json

# The sandbox keeps no metadata, but parsers expect the field: this is an empty list of changes.
_NO_CHANGES = xdr.LedgerEntryChanges([]).to_xdr()


def transaction_record(applied: Applied, created_at: str) -> Json:
    envelope = applied.envelope
    inner, outer = envelope.inner, envelope.outer
    record = {
        "id": outer.hash,
        "paging_token": str(applied.id),
        "successful": applied.result.successful,
        "hash": outer.hash,
        "ledger": applied.id // LEDGER_STEP,
        "created_at": created_at,
        "source_account": envelope.source,
        **_muxed_fields("account", inner.source),
        "source_account_sequence": str(envelope.sequence),
        **_party_fields("fee_account", outer.source),
        "fee_charged": str(applied.fee),
        "max_fee": str(outer.fee),
        "operation_count": len(envelope.operations),
        "envelope_xdr": envelope.xdr,
        "result_xdr": b64encode(applied.result_xdr).decode(),
        "fee_meta_xdr": _NO_CHANGES,
        **_memo_fields(envelope.memo),
        "signatures": outer.signatures,
        **_bounds_fields(envelope),
    }
    if envelope.fee_bump:
        record["fee_bump_transaction"] = {"hash": outer.hash, "signatures": outer.signatures}
        record["inner_transaction"] = {
            "hash": inner.hash,
            "signatures": inner.signatures,
            "max_fee": str(inner.fee),
        }
    return record


def payment_record(payment_id: int, operation: Transfer, applied: Applied, created_at: str) -> Json:
    record = {
        "id": str(payment_id),
        "paging_token": str(payment_id),
        "transaction_successful": applied.result.successful,
        **_party_fields("source_account", operation.source),
        "type": operation.TYPE.name.lower(),
        "type_i": operation.TYPE.value,
        "created_at": created_at,
        "transaction_hash": applied.envelope.outer.hash,
    }
    if isinstance(operation, CreateAccount):
        return record | {
            "starting_balance": format_amount(operation.starting_balance),
            **_party_fields("funder", operation.source),
            "account": operation.destination,
        }
    if isinstance(operation, AccountMerge):
        return record | {
            **_party_fields("account", operation.source),
            **_party_fields("into", operation.destination),
        }
    return record | {
        **asset_fields(operation.asset),
        **_party_fields("from", operation.source),
        **_party_fields("to", operation.destination),
        "amount": format_amount(operation.amount),
    }


def asset_fields(asset: str) -> Json:
    if asset == NATIVE:
        return {"asset_type": "native"}
    code, issuer = asset.split(":")
    kind = "credit_alphanum4" if len(code) <= 4 else "credit_alphanum12"
    return {"asset_type": kind, "asset_code": code, "asset_issuer": issuer}


def _party_fields(name: str, party: Party) -> Json:
    return {name: party.account, **_muxed_fields(name, party)}


def _muxed_fields(name: str, party: Party) -> Json:
    return {f"{name}_muxed": party.muxed, f"{name}_muxed_id": str(party.muxed_id)} if party.muxed else {}


def _memo_fields(memo: xdr.Memo) -> Json:
    fields = {"memo_type": memo.type.name.removeprefix("MEMO_").lower()}
    if memo.text is not None:
        fields["memo"] = memo.text.decode(errors="replace")
        fields["memo_bytes"] = b64encode(memo.text).decode()
    elif memo.id:
        fields["memo"] = str(memo.id.uint64)
    elif digest := memo.hash or memo.ret_hash:
        fields["memo"] = b64encode(digest.hash).decode()
    return fields


def _bounds_fields(envelope: Envelope) -> Json:
    fields: Json = {}
    preconditions: Json = {}
    if times := envelope.time_bounds:
        fields["valid_after"] = format_time(times.minimum)
        preconditions["timebounds"] = {"min_time": str(times.minimum)}
        if times.maximum:
            fields["valid_before"] = format_time(times.maximum)
            preconditions["timebounds"]["max_time"] = str(times.maximum)
    if ledgers := envelope.ledger_bounds:
        preconditions["ledgerbounds"] = {"min_ledger": ledgers.minimum}
        if ledgers.maximum:
            preconditions["ledgerbounds"]["max_ledger"] = ledgers.maximum
    if preconditions:
        fields["preconditions"] = preconditions
    return fields
