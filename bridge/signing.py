"""The one place that holds secret keys."""

import asyncio
import hmac
from collections.abc import Collection, Iterable
from typing import Protocol

from stellar_sdk import Keypair
from stellar_sdk.exceptions import BadSignatureError

from bridge.errors import BridgeError, Unavailable

MOST_CHANNELS = 10_000
_PLUG_IN_SECONDS = 30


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


class PluggedSigner:
    """The operator's own signer, such as an HSM, for some accounts. Its failures only make payments wait."""

    def __init__(self, plug_in: Signer, accounts: Collection[str], others: Signer) -> None:
        self._plug_in = plug_in
        self._keys = {each: Keypair.from_public_key(each) for each in accounts}
        self._others = others

    async def sign(self, account: str, digest: bytes) -> bytes:
        if account not in self._keys:
            return await self._others.sign(account, digest)
        try:
            async with asyncio.timeout(_PLUG_IN_SECONDS):
                signature = await self._plug_in.sign(account, digest)
            self._keys[account].verify(digest, signature)
        except BadSignatureError:
            raise Unavailable(
                f"the signer gave a signature that is not {account}'s", retry_seconds=10
            ) from None
        except Exception as error:
            # Only its type: the message is not ours, and may quote a key.
            raise Unavailable(f"the signer failed with {type(error).__name__}", retry_seconds=10) from None
        return signature


def channel_keypair(seed: str, number: int) -> Keypair:
    """All derive from one secret, so there is one thing to keep, and nothing in the database."""
    return Keypair.from_raw_ed25519_seed(hmac.digest(seed.encode(), f"channel {number}".encode(), "sha256"))
