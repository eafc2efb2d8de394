"""SEP-10: logging in by signing a challenge, once it is shown to be nothing but a challenge."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any
from weakref import WeakSet

from pydantic import Field
from stellar_sdk import MuxedAccount, StrKey, TransactionEnvelope
from stellar_sdk.decorated_signature import DecoratedSignature
from yarl import URL

from anchors.cached import Cached
from anchors.challenges import check_challenge
from anchors.interface import AnchorError, Refused
from anchors.sep1 import Endpoints, discover
from anchors.transport import Reply, Transport
from anchors.values import Model, printable

MOST_TOKENS = 10_000
# SEP-6 once gave these as a 403. They are about the person, and the token is good.
INFO_NEEDED, INFO_STATUS = "non_interactive_customer_info_needed", "customer_info_status"


@dataclass(frozen=True)
class Identity:
    """Who we are to anchors. Orders belong to this account."""

    account: str
    network_passphrase: str
    sign: Callable[[str, bytes], Awaitable[bytes]]


@dataclass(frozen=True)
class Member:
    """One of the people who share our account, told apart by a memo or by a muxed address."""

    id: int
    muxed: bool = False


class _Challenge(Model):
    transaction: str = Field(max_length=20_000)


class _Token(Model):
    token: str = Field(pattern=r"^[!-~]+$", max_length=8000, repr=False)  # It goes into a header.


class Login:
    """Sends requests as `identity`. However many callers need a token at once, one login is made."""

    def __init__(
        self,
        transport: Transport,
        identity: Identity,
        home_domain: str,
        pinned_key: str | None,
        orders_key: str,
    ) -> None:
        self._transport = transport
        self.now = transport.now
        self.identity = identity
        self._home_domain = home_domain
        self._endpoints = Cached(
            lambda: discover(transport, home_domain, identity.network_passphrase, pinned_key, orders_key)
        )
        self.endpoints = self._endpoints.get
        self._token_of = lru_cache(MOST_TOKENS)(self._new_token)
        self._tokens: WeakSet[Cached[_Token]] = WeakSet()

    async def close(self) -> None:
        for token in list(self._tokens):
            await token.close()
        await self._endpoints.close()

    async def send(
        self, purpose: str, method: str, url: URL, *, member: Member | None = None, **request: Any
    ) -> Reply:
        kept = self._token_of(member)
        for _ in range(2):  # An expired token is answered with 401 or 403: log in again, once.
            token = await kept.get()
            headers = {"Authorization": f"Bearer {token.token}"}
            reply = await self._transport.send(purpose, method, url, headers=headers, **request)
            if reply.status not in (401, 403) or reply.problem.type in (INFO_NEEDED, INFO_STATUS):
                break
            kept.forget(token)
        return reply

    async def enter(self, member: Member) -> None:
        await self._token_of(member).get()

    def _new_token(self, member: Member | None) -> Cached[_Token]:
        self._tokens.add(token := Cached(partial(self._log_in, member)))
        return token

    async def _log_in(self, member: Member | None) -> _Token:
        endpoints = await self.endpoints()
        try:
            return await self._answer_challenge(endpoints, member)
        except AnchorError:
            self._endpoints.forget(endpoints)
            if await self.endpoints() == endpoints:
                raise
        # The anchor has moved, or has a new key.
        return await self._answer_challenge(await self.endpoints(), member)

    async def _answer_challenge(self, endpoints: Endpoints, member: Member | None) -> _Token:
        identity, send = self.identity, self._transport.send
        account, memo = _subject(identity, member)
        asked = {"account": account, "home_domain": self._home_domain}
        if memo is not None:
            asked["memo"] = str(memo)
        challenge = (await send("logging in", "GET", endpoints.login, params=asked)).read(_Challenge)
        try:
            envelope = TransactionEnvelope.from_xdr(challenge.transaction, identity.network_passphrase)
            check_challenge(
                envelope,
                signing_key=endpoints.signing_key,
                home_domain=self._home_domain,
                login_domain=endpoints.login.host_port_subcomponent or "",
                account=account,
                memo=memo,
                now=self.now(),
            )
        except Exception as error:  # Malformed XDR comes out as any of a dozen types.
            refusal = f"the login challenge from {self._home_domain} was not signed"
            raise Refused(f"{refusal}: {printable(str(error))}") from error
        hint = StrKey.decode_ed25519_public_key(identity.account)[-4:]
        envelope.signatures.append(
            DecoratedSignature(hint, await identity.sign(identity.account, envelope.hash()))
        )
        answer = await send("logging in", "POST", endpoints.login, json={"transaction": envelope.to_xdr()})
        return answer.read(_Token)


def _subject(identity: Identity, member: Member | None) -> tuple[str, int | None]:
    if member and member.muxed:
        return MuxedAccount(identity.account, member.id).universal_account_id, None
    return identity.account, member.id if member else None
