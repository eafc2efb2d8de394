"""Closed ledgers, each chained to the one before by the hash of a real header."""

from hashlib import sha256
from typing import NamedTuple

from stellar_sdk import xdr

from corridor.sandbox.formats import UNIT
from corridor.sandbox.network.accounts import BASE_RESERVE
from corridor.sandbox.network.envelopes import Envelope
from corridor.sandbox.network.results import Result
from corridor.sandbox.network.rules import BASE_FEE

PROTOCOL_VERSION = 23
TOTAL_COINS = 100_000_000_000 * UNIT

# A paging token is the ledger, the transaction and the operation, in 32, 20 and 12 bits.
LEDGER_STEP = 1 << 32
TRANSACTION_STEP = 1 << 12


class Applied(NamedTuple):
    """A transaction that was included in a ledger, whether or not it succeeded."""

    id: int
    envelope: Envelope
    result: Result
    fee: int
    result_xdr: bytes


class Ledger(NamedTuple):
    sequence: int
    close_time: int
    previous_hash: bytes
    transactions_hash: bytes
    results_hash: bytes
    fee_pool: int
    capacity: int
    protocol_version: int = PROTOCOL_VERSION
    successful_transactions: int = 0
    failed_transactions: int = 0
    successful_operations: int = 0
    included_operations: int = 0

    @classmethod
    def genesis(cls, network_seed: bytes, close_time: int, capacity: int) -> "Ledger":
        # The seed gives each new sandbox different hashes, so that a client can notice a reset.
        return cls(1, close_time, bytes(32), sha256(network_seed).digest(), bytes(32), 0, capacity)

    def followed_by(self, applied: list[Applied], close_time: int, capacity: int) -> "Ledger":
        successful = [each for each in applied if each.result.successful]
        return Ledger(
            sequence=self.sequence + 1,
            close_time=close_time,
            previous_hash=sha256(self.header()).digest(),
            transactions_hash=sha256("".join(each.envelope.outer.hash for each in applied).encode()).digest(),
            results_hash=sha256(b"".join(each.result_xdr for each in applied)).digest(),
            fee_pool=self.fee_pool + sum(each.fee for each in applied),
            capacity=capacity,
            successful_transactions=len(successful),
            failed_transactions=len(applied) - len(successful),
            successful_operations=sum(len(each.envelope.operations) for each in successful),
            included_operations=sum(len(each.envelope.operations) for each in applied),
        )

    def header(self) -> bytes:
        unused = xdr.Hash(bytes(32))
        return xdr.LedgerHeader(
            ledger_version=xdr.Uint32(self.protocol_version),
            previous_ledger_hash=xdr.Hash(self.previous_hash),
            scp_value=xdr.StellarValue(
                tx_set_hash=xdr.Hash(self.transactions_hash),
                close_time=xdr.TimePoint(xdr.Uint64(self.close_time)),
                upgrades=[],
                ext=xdr.StellarValueExt(xdr.StellarValueType.STELLAR_VALUE_BASIC),
            ),
            tx_set_result_hash=xdr.Hash(self.results_hash),
            bucket_list_hash=unused,
            ledger_seq=xdr.Uint32(self.sequence),
            total_coins=xdr.Int64(TOTAL_COINS),
            fee_pool=xdr.Int64(self.fee_pool),
            inflation_seq=xdr.Uint32(0),
            id_pool=xdr.Uint64(0),
            base_fee=xdr.Uint32(BASE_FEE),
            base_reserve=xdr.Uint32(BASE_RESERVE),
            max_tx_set_size=xdr.Uint32(self.capacity),
            skip_list=[unused] * 4,
            ext=xdr.LedgerHeaderExt(0),
        ).to_xdr_bytes()
