"""Horizon's three lists of an account's history, as lines.

`/payments` gives the parties and the memo, `/transactions` the fees, and `/effects` all that the other
two leave out: claimable balances, clawbacks, trades and pools.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from bridge.addresses import join_address
from bridge.movement import tag_of
from bridge.records import Json, Payment, TransactionRecord
from ledger import XLM, Kind, parse_amount
from reconciliation.lines import FAILED_FEE, FEE, OFFERED, Line

_OPERATION_BITS = 12  # The lowest of a paging token. A transaction's own token has zeros there.

PAYMENT_TYPES = (  # The operations that `/payments` lists.
    "payment",
    "create_account",
    "account_merge",
    "path_payment_strict_send",
    "path_payment_strict_receive",
    "invoke_host_function",
)
TRANSFER_EFFECTS = ("account_credited", "account_debited")


class Effect(NamedTuple):
    operation: int
    order: int
    type: str
    at: str
    changes: list[tuple[str, int]]


class Paid(NamedTuple):
    operation: int
    lines: list[Line]


class Charged(NamedTuple):
    position: int
    hash: str
    fee: Line | None


@dataclass(frozen=True)
class Reader:
    """Reads one account's records."""

    address: str
    kind: Kind

    def payment(self, record: Json) -> Paid:
        payments = Payment.read_all(record, self.address)
        return Paid(int(record["id"]), [line for each in payments for line in self._sides(each, record)])

    def transaction(self, record: Json) -> Charged:
        read = TransactionRecord.read(record)
        if read.fee_payer != self.address:
            return Charged(read.position, read.hash, None)
        fee = Line(
            transaction=read.hash,
            position=read.position,
            name=f"fee:{read.hash}",
            type=FEE if read.successful else FAILED_FEE,
            account=self.kind,
            asset=XLM,
            amount=-read.fee,
            at=read.closed_at,
            address=self.address,
            party=self.address,
        )
        return Charged(read.position, read.hash, fee)

    def effect(self, record: Json) -> Effect:
        operation, order = map(int, record["paging_token"].split("-"))
        return Effect(operation, order, record["type"], record["created_at"], _changes(record))

    def lines(
        self, paid: Sequence[Paid], charged: Sequence[Charged], effects: Sequence[Effect]
    ) -> list[Line]:
        """From all of the account's records in some ledgers. Nothing is counted twice."""
        lines = [line for each in paid for line in each.lines] + [each.fee for each in charged if each.fee]
        listed = {each.operation for each in paid}
        spent = {line.position for line in lines if line.amount < 0}
        hashes = {each.position >> _OPERATION_BITS: each.hash for each in charged}
        for effect in effects:
            # The sender of a path payment is also shown trading at each hop, which nets to what it spent.
            if effect.operation not in (spent if effect.type == "trade" else listed):
                lines += self._unlisted(effect, hashes.get(effect.operation >> _OPERATION_BITS))
        return lines

    def _sides(self, payment: Payment, record: Json) -> Iterator[Line]:
        transaction, by_path = payment.transaction, payment.type.startswith("path_payment")
        if not transaction.successful or not payment.amount:
            return
        if payment.sender == payment.receiver and not by_path:
            return
        both: Json = {
            "transaction": transaction.hash,
            "position": payment.operation,
            "name": payment.id,
            "type": payment.type,
            "account": self.kind,
            "address": self.address,
            "at": transaction.closed_at,
            "memo": transaction.memo,
        }
        if payment.sender == self.address:
            asset, amount = _amount_of(record, "source_") if by_path else (payment.asset, payment.amount)
            tag = None if self.kind is Kind.CHANNELS else tag_of(payment.sender_id, transaction.memo)
            to = join_address(payment.receiver, payment.receiver_id)
            yield Line(**both, asset=asset, amount=-amount, party=to, tag=tag)
        if payment.receiver == self.address:
            to_id = payment.receiver_id or (transaction.memo.value if transaction.memo.kind == "id" else None)
            yield Line(**both, asset=payment.asset, amount=payment.amount, party=payment.sender, to_id=to_id)

    def _unlisted(self, effect: Effect, transaction: str | None) -> Iterator[Line]:
        is_offer = effect.type == "claimable_balance_claimant_created"
        for number, (asset, amount) in enumerate(effect.changes):
            yield Line(
                # Whoever takes an offer of ours does so in a transaction that our history does not list.
                transaction=transaction or f"operation {effect.operation}",
                position=effect.operation,
                name=f"effect:{effect.operation}-{effect.order}-{number}",
                type=OFFERED if is_offer else effect.type,
                account=self.kind,
                address=self.address,
                asset=asset,
                amount=0 if is_offer else amount,
                at=datetime.fromisoformat(effect.at),
                memo=str(amount) if is_offer else None,
            )


def _changes(effect: Json) -> list[tuple[str, int]]:
    def signed(sign: int, held: tuple[str, int]) -> tuple[str, int]:
        return held[0], sign * held[1]

    match effect["type"]:
        case "account_credited":
            return [_amount_of(effect)]
        case "account_debited":
            return [signed(-1, _amount_of(effect))]
        case "trade":
            return [signed(-1, _amount_of(effect, "sold_")), _amount_of(effect, "bought_")]
        case "liquidity_pool_deposited":
            return [signed(-1, _amount_of(each)) for each in effect["reserves_deposited"]]
        case "liquidity_pool_withdrew":
            return [_amount_of(each) for each in effect["reserves_received"]]
        case "claimable_balance_claimant_created":
            return [_amount_of(effect)]
    return []


def _amount_of(record: Json, prefix: str = "") -> tuple[str, int]:
    """Horizon writes an asset as three fields in some records, and as one in others."""
    asset = record.get(f"{prefix}asset") or record[f"{prefix}asset_type"]
    if asset.startswith("credit_alphanum"):
        asset = f"{record[f'{prefix}asset_code']}:{record[f'{prefix}asset_issuer']}"
    return XLM if asset == "native" else asset, parse_amount(record[f"{prefix}amount"])
