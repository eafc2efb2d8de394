"""How Corridor signs what it posts to its users' servers: the Standard Webhooks scheme."""

import hmac
import re
from base64 import b64decode, b64encode

PREFIX = "whsec_"


def as_secret(key: bytes) -> str:
    return PREFIX + b64encode(key).decode()


def is_secret(typed: str) -> bool:
    return bool(re.fullmatch(PREFIX + "([A-Za-z0-9+/]{4}){8,}([A-Za-z0-9+/]{3}=|[A-Za-z0-9+/]{2}==)?", typed))


def signed_headers(message_id: str, timestamp: float, body: bytes, *secrets: str) -> dict[str, str]:
    """One signature for each secret, so that a receiver can change over at leisure."""
    signed = f"{message_id}.{int(timestamp)}.".encode() + body
    digests = (hmac.digest(b64decode(each.removeprefix(PREFIX)), signed, "sha256") for each in secrets)
    return {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(timestamp)),
        "webhook-signature": " ".join(f"v1,{b64encode(each).decode()}" for each in digests),
    }
