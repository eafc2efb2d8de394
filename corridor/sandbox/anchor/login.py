"""SEP-10: a client proves that it holds an account's key, and gets a token."""

import re
import sqlite3
import time
from contextlib import suppress
from functools import lru_cache

import jwt
from aiohttp import web
from stellar_sdk import MuxedAccount
from stellar_sdk.sep import stellar_web_authentication as sep10

from corridor.sandbox.anchor.controls import Controls
from corridor.sandbox.serving import Json, Refusal, optional_text, read_body, reply, required_text
from corridor.sandbox.storage import stored_keypair, stored_secret

TOKEN_SECONDS = 24 * 60 * 60

_SCHEMA = "CREATE TABLE IF NOT EXISTS used_challenges (hash TEXT PRIMARY KEY) WITHOUT ROWID"


def parse_memo(text: str) -> int:
    if not re.fullmatch("[0-9]{1,20}", text) or int(text) >= 2**64:
        raise Refusal("'memo' must be an unsigned 64-bit number")
    return int(text)


@lru_cache(maxsize=1000)
def _verified(token: str, key: bytes) -> Json:
    """A client sends one token again and again, and checking it costs more than most answers."""
    return jwt.decode(token, key, algorithms=["HS256"])


class Login:
    def __init__(
        self, database: sqlite3.Connection, controls: Controls, domain: str, passphrase: str
    ) -> None:
        self._database = database
        self._controls = controls
        self._domain = domain
        self._passphrase = passphrase
        self._token_key = stored_secret(database, f"{controls.terms.name} tokens")
        self._signer = stored_keypair(database, f"{controls.terms.name} signer")
        self.signing_key = self._signer.public_key
        database.execute(_SCHEMA)

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/auth", self._challenge), web.post("/auth", self._token)]

    def client(self, request: web.Request) -> str:
        """Return who the request's token was issued to: an account, or "account:memo"."""
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme != "Bearer":
            raise Refusal(
                "a SEP-10 token must be sent as 'Authorization: Bearer'",
                self._controls.quirks.missing_token_status,
            )
        with suppress(jwt.InvalidTokenError, UnicodeError):
            claims = _verified(token, self._token_key)
            if time.time() < claims["exp"]:
                return str(claims["sub"])
        raise Refusal("the SEP-10 token is invalid or has expired", 403)

    def sign(self, message: bytes) -> bytes:
        return self._signer.sign(message)

    async def _challenge(self, request: web.Request) -> web.Response:
        account = required_text(request.query, "account")
        memo = optional_text(request.query, "memo")
        if optional_text(request.query, "home_domain") not in (None, self._domain):
            raise Refusal(f"'home_domain' must be {self._domain}")
        try:
            MuxedAccount.from_account(account)
            challenge = sep10.build_challenge_transaction(
                server_secret=self._signer.secret,
                client_account_id=account,
                home_domain=self._domain,
                web_auth_domain=self._domain,
                network_passphrase=self._passphrase,
                timeout=self._controls.quirks.challenge_seconds,
                memo=parse_memo(memo) if memo else None,
            )
        except ValueError as error:
            raise Refusal(str(error)) from None
        return reply({"transaction": challenge, "network_passphrase": self._passphrase})

    async def _token(self, request: web.Request) -> web.Response:
        challenge = self._verify((await read_body(request)).get("transaction", ""))
        challenge_hash = challenge.transaction.hash_hex()
        with self._database:
            first_use = self._database.execute(
                "INSERT OR IGNORE INTO used_challenges VALUES (?)", (challenge_hash,)
            ).rowcount
        if not first_use:
            raise Refusal("this challenge has already been used")
        account, now = challenge.client_account_id, int(time.time())
        claims = {
            "iss": f"http://{self._domain}/auth",
            "sub": account if challenge.memo is None else f"{account}:{challenge.memo}",
            "iat": now,
            "exp": now + TOKEN_SECONDS,
            "jti": challenge_hash,
        }
        return reply({"token": jwt.encode(claims, self._token_key, algorithm="HS256")})

    def _verify(self, signed: str) -> sep10.ChallengeTransaction:
        expected = (self.signing_key, self._domain, self._domain, self._passphrase)
        try:
            sep10.verify_challenge_transaction_signed_by_client_master_key(signed, *expected)
            return sep10.read_challenge_transaction(signed, *expected)
        except Exception as error:  # the XDR reader has no error type of its own
            raise Refusal(f"the challenge is invalid: {error}") from None
