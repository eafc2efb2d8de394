"""Reading an order. SEP-6 and SEP-31 describe one alike, but for a few names."""

import re
from base64 import b64encode
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache

from pydantic import AliasChoices, Field, Json
from stellar_sdk import StrKey

from anchors.interface import Instructions, Order, Refused, Stage
from anchors.values import Amount, Asked, Form, Id, Model, Moment, Names, Prose, Word, read_asset

_LONGEST_ADDRESS = 69
CUSTOMER_UPDATE, TRANSACTION_UPDATE = "pending_customer_info_update", "pending_transaction_info_update"
# Any status that is in neither this nor a protocol's own table is PENDING.
SHARED_STAGES = {
    CUSTOMER_UPDATE: Stage.NEEDS_INFO,
    TRANSACTION_UPDATE: Stage.NEEDS_INFO,
    "completed": Stage.DELIVERED,
    "refunded": Stage.FAILED,
    "expired": Stage.FAILED,
    "error": Stage.FAILED,
}


class TransactionForm(Model):
    transaction: Form = Field({})


class _Refund(Model):
    id: Id | None = None
    id_type: str = "stellar"
    amount: Amount | None = None


class _Refunds(Model):
    amount_refunded: Amount | None = None
    payments: list[_Refund] = Field([])


_NO_REFUNDS = _Refunds()


class Transaction(Model):
    id: Id
    status: Word
    message: Prose | None = Field(
        None, validation_alias=AliasChoices("status_message", "required_info_message", "message")
    )
    amount_in: Amount | None = None
    amount_in_asset: Word | None = None
    amount_out: Amount | None = None
    amount_out_asset: Word | None = None
    account: str | None = Field(
        None, validation_alias=AliasChoices("stellar_account_id", "withdraw_anchor_account")
    )
    memo_type: str | None = Field(
        None, validation_alias=AliasChoices("stellar_memo_type", "withdraw_memo_type")
    )
    memo: str | None = Field(None, validation_alias=AliasChoices("stellar_memo", "withdraw_memo"))
    user_action_required_by: Moment | None = None
    refunded: bool = False
    # None where it is absent, as in nearly every poll: pydantic would copy any other default each time.
    refunds: _Refunds | None = None
    # Polaris can send this as JSON inside a string, and the Anchor Platform as a list.
    required_info_updates: TransactionForm | Json[TransactionForm] | Names | None = None
    required_customer_info_updates: Names | Form | None = None

    def fields_to_update(self) -> Form:
        asked = self.required_info_updates or []
        return dict.fromkeys(asked, Asked()) if isinstance(asked, list) else asked.transaction

    def as_order(self, stages: Mapping[str, Stage]) -> Order:
        stage = stages.get(self.status, Stage.PENDING)
        awaits_funds = stage is Stage.AWAITING_FUNDS
        try:
            instructions = read_instructions(self.account, self.memo_type, self.memo)
        except Refused:
            if awaits_funds:
                raise
            instructions = None
        refunds = self.refunds or _NO_REFUNDS
        on_stellar = [each for each in refunds.payments if each.id and each.id_type == "stellar"]
        amounts = [each.amount for each in on_stellar if each.amount is not None]
        return Order(
            stage=stage,
            status=self.status,
            message=self.message,
            instructions=instructions,
            fund_by=self.user_action_required_by if awaits_funds else None,
            amount_in=self.amount_in,
            asset_in=read_asset(self.amount_in_asset) if self.amount_in_asset else None,
            amount_out=self.amount_out or None,  # The Anchor Platform says 0 until it knows.
            currency_out=self.amount_out_asset and self.amount_out_asset.removeprefix("iso4217:"),
            refunded=any(
                (self.refunded, self.status == "refunded", refunds.payments, refunds.amount_refunded)
            ),
            refund_transactions=tuple(dict.fromkeys(str(each.id) for each in on_stellar)),
            refund_amount=sum(amounts, Decimal()) if amounts and len(amounts) == len(on_stellar) else None,
        )


@lru_cache  # An anchor names the same account in every reply, and the SDK is slow to check one.
def _is_address(account: str) -> bool:
    return StrKey.is_valid_ed25519_public_key(account) or StrKey.is_valid_med25519_public_key(account)


def read_instructions(account: str | None, memo_type: str | None, memo: str | None) -> Instructions | None:
    """Raises `Refused` for what Stellar cannot carry."""
    if not account or not memo:
        return None  # Some anchors fill these in later.
    if len(account) > _LONGEST_ADDRESS or not _is_address(account):
        raise Refused("the order's Stellar account is not a valid address")
    match memo_type:
        case "text" if len(memo.encode()) <= 28 and "\0" not in memo:
            return Instructions(account, "text", memo)
        case "id" if re.fullmatch("[0-9]{1,20}", memo) and int(memo) < 2**64:
            return Instructions(account, "id", memo)
        case "hash" if re.fullmatch("[0-9a-fA-F]{64}", memo):  # Against the SEP, some anchors write hex.
            return Instructions(account, "hash", b64encode(bytes.fromhex(memo)).decode())
        case "hash" if re.fullmatch("[A-Za-z0-9+/]{43}=", memo):
            return Instructions(account, "hash", memo)
    raise Refused("the order's memo is not one that Stellar can carry")
