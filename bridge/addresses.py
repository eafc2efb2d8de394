"""Muxed addresses (SEP-23), written without the SDK so that showing one stays quick."""

from base64 import b32decode, b32encode
from binascii import crc_hqx

_MUXED_VERSION = bytes([12 << 3])


def muxed_address(account: str, muxed_id: int) -> str:
    payload = _MUXED_VERSION + b32decode(account)[1:33] + muxed_id.to_bytes(8)
    return b32encode(payload + crc_hqx(payload, 0).to_bytes(2, "little")).decode().rstrip("=")
