"""Encryption of what is stored about people: AES-256-GCM, bound to its row's id."""

import hmac
import os
from base64 import b64decode, b64encode

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from corridor.errors import CorridorError
from corridor.settings import Settings

_NONCE_BYTES = 12


class CannotOpen(CorridorError):
    """This process lacks the key, or the text is not what was sealed for this row."""


class Seal:
    """Seals with `recipient_key`, or else with a key drawn from `hash_key`. Opens with any that it has."""

    def __init__(self, settings: Settings) -> None:
        self._ciphers: dict[str, AESGCM] = {}
        for secret in filter(None, [settings.recipient_key, settings.hash_key, settings.other_recipient_key]):
            drawn = hmac.digest(secret.get_secret_value().encode(), b"recipient key", "sha512")
            self._ciphers[drawn[32:36].hex()] = AESGCM(drawn[:32])
        self.key_id = next(iter(self._ciphers))

    def close(self, row_id: str, plain: bytes) -> str:
        nonce = os.urandom(_NONCE_BYTES)
        sealed = nonce + self._ciphers[self.key_id].encrypt(nonce, plain, row_id.encode())
        return f"{self.key_id}:{b64encode(sealed).decode()}"

    def open(self, row_id: str, stored: str) -> bytes:
        key_id, _, body = stored.partition(":")
        if key_id not in self._ciphers:
            raise CannotOpen(f"the details of {row_id} are under a recipient_key that is not set")
        try:
            sealed = b64decode(body)
            return self._ciphers[key_id].decrypt(
                sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], row_id.encode()
            )
        except (InvalidTag, ValueError):
            raise CannotOpen(f"the details of {row_id} have been changed in the database") from None
