"""Where a person asks for money to be sent. Stellar would let most mistakes through, or charge for them."""

import re
from typing import TYPE_CHECKING

from bridge import Memo
from bridge.addresses import split_address
from bridge.movement import NO_MEMO
from corridor.errors import CorridorError
from ledger import Asset

if TYPE_CHECKING:
    from corridor.app import Corridor


def typed_address(typed: str) -> str:
    from stellar_sdk import StrKey  # Slow to import, so only where it is needed.

    address = typed.strip()
    if not (StrKey.is_valid_ed25519_public_key(address) or StrKey.is_valid_med25519_public_key(address)):
        # Not quoted: it may be a secret key in the wrong place.
        raise CorridorError(
            "the destination is not a Stellar address: one begins with G or M, and has a checksum"
        )
    return address


def typed_memo(kind: str | None, value: str | None) -> Memo:
    if kind is None and value is None:
        return NO_MEMO
    if kind is None or value is None:
        # The text 123 and the id 123 are two memos, and an exchange credits only one of them.
        raise CorridorError("a memo needs both its value and its type: text, id or hash")
    if kind == "text" and value.isprintable() and 0 < len(value.encode()) <= 28:
        return Memo.of(kind, value)
    if kind == "id" and re.fullmatch("[0-9]{1,20}", value.strip()) and int(value) < 2**64:
        return Memo.of(kind, value)
    if kind == "hash" and re.fullmatch("[0-9a-fA-F]{64}", value.strip()):
        return Memo(f"hash:{value.strip().lower()}")
    raise CorridorError(
        "a memo is a text of up to 28 bytes, an id below 2^64, or a hash of 64 hexadecimal digits"
    )


async def check_destination(app: "Corridor", to: str, asset: Asset, amount: int, memo: Memo) -> None:
    account, muxed_id = split_address(to)
    record = await app.rails.horizon.account(account)
    if record is None:
        raise CorridorError(f"the account {account} does not exist")
    if record.memo_required and memo == NO_MEMO and muxed_id is None:  # SEP-29
        raise CorridorError(f"the account {account} requires a memo")
    if account == asset.issuer:
        return
    if asset not in record.balances:
        raise CorridorError(f"the account {account} has no trustline for {asset.code}")
    if record.room[asset] < amount:
        raise CorridorError(f"the {asset.code} trustline of {account} is full or not authorised")
