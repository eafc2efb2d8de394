"""What became of an envelope, as Horizon's codes and as the protocol's XDR."""

import struct
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from stellar_sdk.xdr import OperationResultCode, TransactionResultCode

from corridor.sandbox.network.envelopes import Envelope
from corridor.sandbox.network.operations import SUCCESS, AccountMerge, Operation

_TRANSACTION_CODES = {
    "tx_fee_bump_inner_success": TransactionResultCode.txFEE_BUMP_INNER_SUCCESS,
    "tx_success": TransactionResultCode.txSUCCESS,
    "tx_failed": TransactionResultCode.txFAILED,
    "tx_too_early": TransactionResultCode.txTOO_EARLY,
    "tx_too_late": TransactionResultCode.txTOO_LATE,
    "tx_missing_operation": TransactionResultCode.txMISSING_OPERATION,
    "tx_bad_seq": TransactionResultCode.txBAD_SEQ,
    "tx_bad_auth": TransactionResultCode.txBAD_AUTH,
    "tx_insufficient_balance": TransactionResultCode.txINSUFFICIENT_BALANCE,
    "tx_no_source_account": TransactionResultCode.txNO_ACCOUNT,
    "tx_insufficient_fee": TransactionResultCode.txINSUFFICIENT_FEE,
    "tx_bad_auth_extra": TransactionResultCode.txBAD_AUTH_EXTRA,
    "tx_fee_bump_inner_failed": TransactionResultCode.txFEE_BUMP_INNER_FAILED,
}
_CODES_OF_ANY_OPERATION = {
    "op_bad_auth": OperationResultCode.opBAD_AUTH,
    "op_no_source_account": OperationResultCode.opNO_ACCOUNT,
    "op_too_many_subentries": OperationResultCode.opTOO_MANY_SUBENTRIES,
}
_NO_EXTENSION = bytes(4)


@dataclass(frozen=True, slots=True)
class Result:
    code: str
    operations: tuple[str, ...] = ()
    inner: "Result | None" = None
    # The XLM that each operation's source held just before it ran. Empty if none ran.
    source_balances: tuple[int, ...] = ()

    @property
    def successful(self) -> bool:
        return (self.inner or self).code == "tx_success"

    def seen_through(self, envelope: Envelope) -> "Result":
        """Turn the result of a transaction into that of its envelope, which may be a fee bump."""
        if envelope.fee_bump is None:
            return self
        return Result(f"tx_fee_bump_inner_{'success' if self.successful else 'failed'}", inner=self)

    def codes(self) -> dict[str, Any]:
        codes: dict[str, Any] = {"transaction": self.code}
        if self.inner:
            codes["inner_transaction"] = self.inner.code
        if operations := (self.inner or self).operations:
            codes["operations"] = operations
        return codes

    def to_xdr(self, envelope: Envelope, fee: int) -> bytes:
        """Pack a TransactionResult. An InnerTransactionResult has the same layout."""
        packed = struct.pack(">qi", fee, _TRANSACTION_CODES[self.code])
        if self.inner:
            inner_fee = fee * len(envelope.operations) // envelope.size
            packed += bytes.fromhex(envelope.inner.hash) + self.inner.to_xdr(envelope, inner_fee)
        elif self.operations:
            packed += struct.pack(">I", len(self.operations))
            balances = self.source_balances or repeat(0)
            packed += b"".join(map(_operation_result, envelope.operations, self.operations, balances))
        return packed + _NO_EXTENSION


def _operation_result(operation: Operation, code: str, source_balance: int) -> bytes:
    if code in _CODES_OF_ANY_OPERATION:
        return struct.pack(">i", _CODES_OF_ANY_OPERATION[code])
    packed = struct.pack(">iii", OperationResultCode.opINNER, operation.TYPE, -operation.CODES.index(code))
    if isinstance(operation, AccountMerge) and code == SUCCESS:
        packed += struct.pack(">q", source_balance)
    return packed
