"""The one place that holds secret keys."""

import hmac
from collections.abc import Iterable
from typing import Protocol

from stellar_sdk import Keypair

from bridge.errors import BridgeError

MOST_CHANNELS = 10_000


class Signer(Protocol):
    async def sign(self, account: str, digest: bytes) -> bytes:
        """The account's Ed25519 signature of a transaction's 32-byte hash."""


class LocalSigner:
    """Keys in this process's memory."""

    def __init__(self, keypairs: Iterable[Keypair], channel_seed: str | None = None) -> None:
        self._keypairs = {keypair.public_key: keypair for keypair in keypairs}
        self._channels = (
            (channel_keypair(channel_seed, n) for n in range(MOST_CHANNELS)) if channel_seed else iter(())
        )

    async def sign(self, account: str, digest: bytes) -> bytes:
        while account not in self._keypairs:
            channel = next(self._channels, None)  # Derived as they come to be needed.
            if channel is None:
                raise BridgeError(f"there is no secret key for {account}")
            self._keypairs[channel.public_key] = channel
        return self._keypairs[account].sign(digest)


def channel_keypair(seed: str, number: int) -> Keypair:
    """All derive from one secret, so there is one thing to keep, and nothing in the database."""
    return Keypair.from_raw_ed25519_seed(hmac.digest(seed.encode(), f"channel {number}".encode(), "sha256"))
