"""Callbacks, which SEP-6, SEP-12 and SEP-31 sign alike. One only prompts a poll, so a repeat does no harm."""

import re
from base64 import b64decode
from collections.abc import Mapping
from datetime import datetime

from pydantic import ValidationError
from stellar_sdk import Keypair
from stellar_sdk.exceptions import BadSignatureError

from anchors.interface import Refused
from anchors.values import Id, Model

MOST_BYTES = 100_000
_MOST_SECONDS = 120
_SIGNATURE = re.compile(r"t=([0-9]{1,12}), ?s=([A-Za-z0-9+/]{86}==)")


class _About(Model):
    id: Id


class _Callback(Model):
    transaction: _About


def order_in(
    signing_key: str, host: str, headers: Mapping[str, str], body: bytes, now: datetime
) -> str | None:
    """`host` is that of the URL which the anchor was given, with its port if it has one."""
    if len(body) > MOST_BYTES:
        raise Refused(f"the callback is longer than {MOST_BYTES} bytes")
    named = {name.lower(): value for name, value in headers.items()}
    found = _SIGNATURE.fullmatch((named.get("signature") or named.get("x-stellar-signature", "")).strip())
    if found is None:
        raise Refused("the callback has no signature that can be read")
    if abs(now.timestamp() - int(found[1])) > _MOST_SECONDS:
        raise Refused("the callback was not signed in the last two minutes")
    try:
        Keypair.from_public_key(signing_key).verify(
            f"{found[1]}.{host}.".encode() + body, b64decode(found[2])
        )
    except (BadSignatureError, ValueError):
        raise Refused("the callback was not signed by the anchor for this host") from None
    try:
        return _Callback.model_validate_json(body).transaction.id
    except ValidationError:
        return None  # About a person, perhaps.
