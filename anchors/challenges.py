"""What makes a SEP-10 challenge harmless to sign. The SDK's check goes by this machine's clock."""

from base64 import b64decode
from contextlib import suppress
from datetime import datetime

from stellar_sdk import IdMemo, Keypair, ManageData, NoneMemo, TransactionEnvelope
from stellar_sdk.exceptions import BadSignatureError

_EARLY_SECONDS = 300
_NONCE_BYTES = 48


def check_challenge(
    envelope: TransactionEnvelope,
    *,
    signing_key: str,
    home_domain: str,
    login_domain: str,
    account: str,
    memo: int | None,
    now: datetime,
) -> None:
    """The treasury's key signs this, so anything but a well-formed challenge for us is a `ValueError`."""
    transaction = envelope.transaction
    _require(transaction.source.account_id == signing_key, "it does not come from the anchor's account")
    _require(transaction.sequence == 0, "its sequence number is not zero")
    _require(_is_signed(envelope, signing_key), "it lacks the anchor's signature for our network")
    bounds = transaction.preconditions.time_bounds if transaction.preconditions else None
    _require(
        bounds is not None and bounds.min_time - _EARLY_SECONDS <= now.timestamp() <= bounds.max_time,
        "it is not within its time bounds, or has none",
    )
    # Without our memo, every recipient would be one customer.
    is_ours = transaction.memo == (NoneMemo() if memo is None else IdMemo(memo))
    _require(is_ours, "its memo is not the one that we asked for")

    operations = [each for each in transaction.operations if isinstance(each, ManageData)]
    _require(0 < len(operations) == len(transaction.operations), "it does something other than name data")
    first, *others = operations
    _require(
        first.source is not None and first.source.universal_account_id == account, "it is for another account"
    )
    _require(first.data_name == f"{home_domain} auth", "it is for another anchor")
    nonce = first.data_value or b""
    _require(len(nonce) == 64 and len(b64decode(nonce)) == _NONCE_BYTES, "its nonce is not of 48 bytes")
    for each in others:
        _require(each.data_name != "client_domain", "it has a client domain that we did not ask for")
        is_the_anchors = each.source is not None and each.source.account_id == signing_key
        _require(is_the_anchors, "it names data of an account that is not the anchor's")
        if each.data_name == "web_auth_domain":
            # Cowrie names its home domain where the login server belongs. Both are the anchor's own.
            domains = login_domain.encode(), home_domain.encode()
            _require(each.data_value in domains, "it is for another login server")


def _is_signed(envelope: TransactionEnvelope, signing_key: str) -> bool:
    key, digest = Keypair.from_public_key(signing_key), envelope.hash()
    for each in envelope.signatures:
        with suppress(BadSignatureError):
            key.verify(digest, each.signature)
            return True
    return False


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)
