"""SEP-10: logging in by signing a challenge, once it is shown to be nothing but a challenge."""

import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field
from stellar_sdk import ManageData, StrKey, TransactionEnvelope
from stellar_sdk.decorated_signature import DecoratedSignature
from stellar_sdk.sep.stellar_web_authentication import read_challenge_transaction
from yarl import URL

from anchors.interface import Refused
from anchors.sep1 import Endpoints, discover
from anchors.transport import Reply, Transport
from ledger.batching import Batcher


@dataclass(frozen=True)
class Identity:
    """Who we are to anchors. Orders belong to this account."""

    account: str
    network_passphrase: str
    sign: Callable[[str, bytes], Awaitable[bytes]]


class _Challenge(BaseModel):
    transaction: str


class _Token(BaseModel):
    token: str = Field(pattern=r"^[!-~]+$")  # It goes into a header.


class Login:
    """Sends requests as `identity`. However many callers need a token at once, one login is made."""

    def __init__(
        self, transport: Transport, identity: Identity, home_domain: str, pinned_key: str | None
    ) -> None:
        self._transport = transport
        self._identity = identity
        self._home_domain = home_domain
        self._pinned_key = pinned_key
        self._session: tuple[Endpoints, str] | None = None
        self._logins: Batcher[None, tuple[Endpoints, str]] = Batcher(self._log_in_for_all, most=sys.maxsize)
        self.close = self._logins.close

    async def send(self, purpose: str, method: str, url: Callable[[Endpoints], URL], **request: Any) -> Reply:
        for _ in range(2):  # An expired token is answered with 401 or 403: log in again, once.
            endpoints, token = session = self._session or await self._logins.submit(None)
            headers = {"Authorization": f"Bearer {token}"}
            reply = await self._transport.send(purpose, method, url(endpoints), headers=headers, **request)
            if reply.status not in (401, 403):
                break
            if self._session is session:
                self._session = None
        return reply

    async def _log_in_for_all(self, callers: list[None]) -> list[tuple[Endpoints, str]]:
        self._session = self._session or await self._log_in()
        return [self._session] * len(callers)

    async def _log_in(self) -> tuple[Endpoints, str]:
        identity, send = self._identity, self._transport.send
        endpoints = await discover(
            self._transport, self._home_domain, identity.network_passphrase, self._pinned_key
        )
        asked = {"account": identity.account, "home_domain": self._home_domain}
        challenge = (await send("logging in", "GET", endpoints.login, params=asked)).read(_Challenge)
        envelope = check_challenge(challenge.transaction, endpoints, self._home_domain, identity)
        hint = StrKey.decode_ed25519_public_key(identity.account)[-4:]
        envelope.signatures.append(
            DecoratedSignature(hint, await identity.sign(identity.account, envelope.hash()))
        )
        answer = await send("logging in", "POST", endpoints.login, json={"transaction": envelope.to_xdr()})
        return endpoints, answer.read(_Token).token


def check_challenge(
    xdr: str, endpoints: Endpoints, home_domain: str, identity: Identity
) -> TransactionEnvelope:
    """The treasury's key signs this, so anything but a well-formed challenge for us is refused."""
    refusal = f"the login challenge from {home_domain} was not signed"
    try:
        # The SDK checks the source, the sequence of zero, the time bounds, that all operations are
        # manage-data, both domains, the nonce, and the anchor's signature for our network.
        challenge = read_challenge_transaction(
            xdr,
            endpoints.signing_key,
            home_domain,
            endpoints.login.host_port_subcomponent or "",
            identity.network_passphrase,
        )
    except Exception as error:  # Malformed XDR comes out as any of a dozen types.
        raise Refused(f"{refusal}: {error}") from error
    if challenge.client_account_id != identity.account:
        raise Refused(f"{refusal}: it is for another account")
    if challenge.memo is not None:
        raise Refused(f"{refusal}: it has a memo that we did not ask for")
    for operation in challenge.transaction.transaction.operations:
        if isinstance(operation, ManageData) and operation.data_name == "client_domain":
            raise Refused(f"{refusal}: it has a client domain that we did not ask for")
    return challenge.transaction
