"""Horizon's records, cut down to what Corridor decides by."""

from base64 import b64decode
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from stellar_sdk import xdr

from bridge.movement import NO_MEMO, Memo
from ledger import MAX_AMOUNT, UNIT, XLM, Asset, format_amount, parse_amount

Json = dict[str, Any]

_BASE_RESERVE = UNIT // 2
_OPERATIONS_PER_TRANSACTION = 1 << 12  # In a paging token.


@dataclass(frozen=True)
class Root:
    network_passphrase: str
    elder_ledger: int

    @classmethod
    def read(cls, record: Json) -> Self:
        return cls(record["network_passphrase"], record["history_elder_ledger"])


@dataclass(frozen=True)
class LedgerHeader:
    sequence: int
    hash: str
    previous_hash: str | None
    closed_at: datetime

    @classmethod
    def read(cls, record: Json) -> Self:
        closed_at = datetime.fromisoformat(record["closed_at"])
        return cls(record["sequence"], record["hash"], record.get("prev_hash"), closed_at)


@dataclass(frozen=True)
class AccountRecord:
    sequence: int
    balances: dict[Asset, int]  # Has an asset exactly when the account trusts it.
    room: dict[Asset, int]  # How much more of each it can receive.
    spendable_xlm: int
    master_key_suffices: bool  # For a payment. If not, Corridor's one signature is not enough.
    memo_required: bool  # SEP-29
    changed_in_ledger: int
    as_of_ledger: int | None

    @classmethod
    def read(cls, record: Json) -> Self:
        held = [each for each in record["balances"] if each["asset_type"] != "liquidity_pool_shares"]
        (native,) = (each for each in held if each["asset_type"] == "native")
        entries = (
            2 + record["subentry_count"] + record.get("num_sponsoring", 0) - record.get("num_sponsored", 0)
        )
        master = sum(each["weight"] for each in record["signers"] if each["key"] == record["account_id"])
        return cls(
            sequence=int(record["sequence"]),
            balances={_asset(each): parse_amount(each["balance"]) for each in held},
            room={_asset(each): _room(each) for each in held},
            spendable_xlm=parse_amount(native["balance"])
            - parse_amount(native["selling_liabilities"])
            - entries * _BASE_RESERVE,
            master_key_suffices=master >= max(record["thresholds"]["med_threshold"], 1),
            memo_required=record["data"].get("config.memo_required") == "MQ==",
            changed_in_ledger=max(each.get("last_modified_ledger", 0) for each in [record, *held]),
            as_of_ledger=record.get("_latest_ledger"),
        )


@dataclass(frozen=True)
class TransactionRecord:
    hash: str
    inner_hash: str  # What we signed. Anyone may wrap it in a fee bump, which has a hash of its own.
    ledger: int
    position: int  # Its paging token. Those of its operations follow it.
    closed_at: datetime
    successful: bool
    source: str
    sequence: int
    fee_payer: str
    fee: int
    memo: Memo
    envelope_xdr: str
    result_xdr: str

    @classmethod
    def read(cls, record: Json) -> Self:
        return cls(
            hash=record.get("fee_bump_transaction", record)["hash"],
            inner_hash=record.get("inner_transaction", record)["hash"],
            ledger=record["ledger"],
            position=int(record["paging_token"]),
            closed_at=datetime.fromisoformat(record["created_at"]),
            successful=record["successful"],
            source=record["source_account"],
            sequence=int(record["source_account_sequence"]),
            fee_payer=record.get("fee_account") or record["source_account"],
            fee=int(record["fee_charged"]),
            memo=_memo(record),
            envelope_xdr=record["envelope_xdr"],
            result_xdr=record["result_xdr"],
        )


@dataclass(frozen=True)
class Payment:
    """One transfer of value. The asset and amount are those that the receiver got."""

    operation: int
    part: int
    type: str
    transaction: TransactionRecord
    sender: str
    sender_id: str | None
    receiver: str
    receiver_id: str | None
    asset: Asset
    amount: int | None  # None for a merge that failed.

    @property
    def index(self) -> int:
        """Its operation's place in the transaction, from 0."""
        return _index(self.operation)

    @property
    def id(self) -> str:
        """Unlike the operation's number, this is not given out again after a test network is reset."""
        return f"{self.transaction.hash}-{self.index + 1}" + (f"-{self.part}" if self.part else "")

    @classmethod
    def read_all(cls, record: Json, account: str) -> list[Self]:
        """The transfers to or from `account` in one record of `/payments?join=transactions`."""
        kind, transaction = record["type"], TransactionRecord.read(record["transaction"])
        transfers: list[Json]
        if kind == "create_account":
            transfers = [
                {"from": record["funder"], "to": record["account"], "amount": record["starting_balance"]}
            ]
        elif kind == "account_merge":
            transfers = [{"from": record["account"], "to": record["into"]}]
            if transaction.successful:
                transfers[0] |= _merged(transaction, _index(int(record["id"])))
        elif kind == "invoke_host_function":
            transfers = record.get("asset_balance_changes") or []
        else:
            transfers = [record]
        return [
            cls(
                operation=int(record["id"]),
                part=part,
                type=kind,
                transaction=transaction,
                sender=each.get("from", ""),
                sender_id=_muxed_id(each.get("from_muxed_id")),
                receiver=each.get("to", ""),
                receiver_id=_muxed_id(each.get("to_muxed_id", each.get("destination_muxed_id"))),
                asset=_asset(each),
                amount=parse_amount(each["amount"]) if "amount" in each else None,
            )
            for part, each in enumerate(transfers)
            if account in (each.get("from"), each.get("to"))
        ]


def operation_results(result_xdr: str) -> tuple[str, list[xdr.OperationResult]]:
    """A transaction's result code and those of its operations, looking through a fee bump."""
    outer = xdr.TransactionResult.from_xdr(result_xdr).result
    result = outer.inner_result_pair.result.result if outer.inner_result_pair else outer
    return result.code.name, result.results or []


def _index(operation: int) -> int:
    return operation % _OPERATIONS_PER_TRANSACTION - 1


def _merged(transaction: TransactionRecord, index: int) -> Json:
    """Horizon does not state a merge's amount, but the transaction's result does."""
    outcome = operation_results(transaction.result_xdr)[1][index].tr
    balance = outcome and outcome.account_merge_result and outcome.account_merge_result.source_account_balance
    return {"amount": format_amount(balance.int64)} if balance else {}


def _room(balance: Json) -> int:
    if balance.get("is_authorized") is False:
        return 0
    limit = parse_amount(balance["limit"]) if "limit" in balance else MAX_AMOUNT
    return limit - parse_amount(balance["balance"]) - parse_amount(balance["buying_liabilities"])


def _asset(record: Json) -> Asset:
    if record.get("asset_type", "native") == "native":
        return XLM
    return Asset(f"{record['asset_code']}:{record['asset_issuer']}")


def _muxed_id(value: object) -> str | None:
    # A contract transfer can carry a stranger's text in this field, and that is no id.
    return str(value) if str(value).isascii() and str(value).isdigit() and len(str(value)) <= 20 else None


def _memo(record: Json) -> Memo:
    match kind := record["memo_type"]:
        case "none":
            return NO_MEMO
        case "text":  # `memo` is sanitised for display; only `memo_bytes` is exact.
            return Memo(f"text:{b64decode(record.get('memo_bytes', '')).hex()}")
        case _:
            return Memo.of(kind, record["memo"])
