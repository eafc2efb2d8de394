"""An anchor on loopback whose every reply a test can set."""

from contextlib import asynccontextmanager
from inspect import isawaitable

import aiohttp
from aiohttp import web
from stellar_sdk import Keypair
from stellar_sdk.sep.stellar_web_authentication import build_challenge_transaction

from anchors.sep10 import Identity
from anchors.sep31 import Sep31Anchor
from tests.proxy import serving

NETWORK = "A test network"


class Scripted:
    def __init__(self, url):
        self.key, self.client_key = Keypair.random(), Keypair.random()
        self.domain = url.removeprefix("http://")
        self.signed, self.requests = [], []
        self.published = {
            "NETWORK_PASSPHRASE": NETWORK,
            "SIGNING_KEY": self.key.public_key,
            "WEB_AUTH_ENDPOINT": f"{url}/auth",
            "KYC_SERVER": f"{url}/kyc/",
            "DIRECT_PAYMENT_SERVER": f"{url}/sep31",
        }
        self.replies = {
            "GET /.well-known/stellar.toml": lambda _: web.Response(
                text="".join(f'{name} = "{value}"\n' for name, value in self.published.items())
            ),
            "GET /auth": lambda _: web.json_response({"transaction": self.challenge()}),
            "POST /auth": lambda _: web.json_response({"token": "token"}),
        }

    def challenge(self, **changes):
        usual = {
            "server_secret": self.key.secret,
            "client_account_id": self.client_key.public_key,
            "home_domain": self.domain,
            "web_auth_domain": self.domain,
            "network_passphrase": NETWORK,
        }
        return build_challenge_transaction(**usual | changes)

    def answer(self, route, *replies):
        """Give these `(status, body)` in turn, and the last one from then on."""
        waiting = list(replies)

        def reply(_):
            status, body = waiting.pop(0) if len(waiting) > 1 else waiting[0]
            return web.json_response(body, status=status)

        self.replies[route] = reply

    def count(self, route):
        return [each for each, _ in self.requests].count(route)

    async def handle(self, request):
        route = f"{request.method} {request.rel_url.raw_path}"
        self.requests.append((route, await request.json() if request.can_read_body else dict(request.query)))
        reply = self.replies[route](request)
        return await reply if isawaitable(reply) else reply

    async def sign(self, account, digest):
        self.signed.append(digest)
        return self.client_key.sign(digest)


@asynccontextmanager
async def scripted_anchor():
    async with serving(lambda request: server.handle(request)) as url, aiohttp.ClientSession() as session:
        server = Scripted(url)
        identity = Identity(server.client_key.public_key, NETWORK, server.sign)
        server.client = Sep31Anchor(
            session, "the anchor", server.domain, identity, pinned_key=server.key.public_key
        )
        yield server
