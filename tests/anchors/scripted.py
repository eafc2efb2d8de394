"""An anchor on loopback whose every reply a test can set."""

import email
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from inspect import isawaitable

import aiohttp
from aiohttp import web
from stellar_sdk import Keypair
from stellar_sdk.sep.stellar_web_authentication import build_challenge_transaction

from anchors import Method, OrderRequest, QuoteRequest, Recipient
from anchors.sep6 import Sep6Anchor
from anchors.sep10 import Identity
from anchors.sep31 import Sep31Anchor
from ledger import UNIT, Asset
from tests.proxy import serving

NETWORK = "A test network"
ACCOUNT = Keypair.random().public_key
USDC = Asset(f"USDC:{ACCOUNT}")
RECIPIENT = Recipient(7, "Any Long Name", "0000014579", "011")
REQUEST = OrderRequest(USDC, 100 * UNIT, "NGN", RECIPIENT, Method.NUBAN)
QUESTION = QuoteRequest(asset=USDC, currency="NGN", method=Method.NUBAN, amount=100 * UNIT)

LOOK_UP, STORE = "GET /kyc/customer", "PUT /kyc/customer"
OPEN, ORDER = "POST /sep31/transactions", "GET /sep31/transactions/1"
WITHDRAW, EXCHANGE = "GET /sep6/withdraw", "GET /sep6/withdraw-exchange"
ACCEPTED = 200, {"id": "c1", "status": "ACCEPTED"}
TRADED = [{"asset": f"stellar:{USDC}"}, {"asset": "iso4217:NGN"}]
FIRM = {
    "id": "q1",
    "expires_at": "2999-01-01T00:00:00",
    "sell_asset": f"stellar:{USDC}",
    "buy_asset": "iso4217:NGN",
    "sell_amount": "100",
    "buy_amount": "155000.01",
}


def with_fields(request=REQUEST, **fields):
    return replace(request, recipient=replace(request.recipient, fields=fields))


def needing(*names, **more):
    return 200, {"status": "NEEDS_INFO", "fields": {name: {} for name in names}} | more


def transaction(status, **more):
    return 200, {"transaction": {"id": "1", "status": status} | more}


async def form_in(request):
    """Importing the Stellar SDK replaces a method of aiohttp's that its multipart reader needs."""
    head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(head + await request.read()).get_payload()
    return {
        part.get_param("name", header="Content-Disposition"): part.get_payload(
            decode=bool(part.get_filename())
        )
        for part in parts
    }


class Scripted:
    """Until a test says otherwise, it accepts everybody and opens the order `1`."""

    def __init__(self, url, session, cleanup):
        self._session, self._cleanup = session, cleanup
        self.key, self.client_key = Keypair.random(), Keypair.random()
        self.domain = url.removeprefix("http://")
        self.signed, self.requests = [], []
        self.published = {
            "NETWORK_PASSPHRASE": NETWORK,
            "SIGNING_KEY": self.key.public_key,
            "WEB_AUTH_ENDPOINT": f"{url}/auth",
            "KYC_SERVER": f"{url}/kyc/",
            "DIRECT_PAYMENT_SERVER": f"{url}/sep31",
            "TRANSFER_SERVER": f"{url}/sep6",
            "ANCHOR_QUOTE_SERVER": f"{url}/sep38",
        }
        self.replies = {
            "GET /.well-known/stellar.toml": lambda _: web.Response(
                text="".join(f'{name} = "{value}"\n' for name, value in self.published.items())
            ),
            "GET /auth": self._challenge_for,
            "POST /auth": lambda _: web.json_response({"token": "token"}),
        }
        self.receives(quotes_supported=True)
        self.withdraws(funding_methods=["bank_account"])
        self.answer("GET /sep38/info", (200, {"assets": TRADED}))
        self.answer("POST /sep38/quote", (201, FIRM))
        self.answer("GET /sep38/price", (200, {"sell_amount": "100", "buy_amount": "154000"}))
        self.answer(LOOK_UP, ACCEPTED)
        self.answer(STORE, (202, {"id": "c1"}))
        for route in (OPEN, WITHDRAW, EXCHANGE):
            self.answer(route, (200, {"id": "1"}))
        for route in (ORDER, "GET /sep6/transaction"):
            self.answer(route, transaction("completed"))
        self.sep31, self.sep6 = self.connect(Sep31Anchor), self.connect(Sep6Anchor)

    def connect(self, protocol, **options):
        identity = Identity(self.client_key.public_key, NETWORK, self.sign)
        options = {"pinned_key": self.key.public_key} | options
        client = protocol(self._session, "the anchor", self.domain, identity, **options)
        self._cleanup.push_async_callback(client.close)
        return client

    def receives(self, **terms):
        self.answer("GET /sep31/info", (200, {"receive": {"USDC": terms}}))

    def withdraws(self, kinds=("withdraw", "withdraw-exchange"), **terms):
        self.answer("GET /sep6/info", (200, {kind: {"USDC": terms} for kind in kinds}))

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
            if isinstance(body, bytes):
                return web.Response(body=body, status=status)
            return web.json_response(body, status=status)

        self.replies[route] = reply

    def sent(self, route):
        return [fields for each, fields in self.requests if each == route]

    def count(self, route):
        return len(self.sent(route))

    async def handle(self, request):
        route = f"{request.method} {request.rel_url.raw_path}"
        if request.content_type == "multipart/form-data":
            fields = await form_in(request)
        else:
            fields = await request.json() if request.can_read_body else dict(request.query)
        self.requests.append((route, fields))
        reply = self.replies[route](request) if route in self.replies else web.Response(status=404)
        return await reply if isawaitable(reply) else reply

    async def sign(self, account, digest):
        self.signed.append(digest)
        return self.client_key.sign(digest)

    def _challenge_for(self, request):
        memo = int(request.query["memo"]) if "memo" in request.query else None
        return web.json_response(
            {"transaction": self.challenge(client_account_id=request.query["account"], memo=memo)}
        )


@asynccontextmanager
async def scripted_anchor():
    async with (
        serving(lambda request: server.handle(request)) as url,
        aiohttp.ClientSession() as session,
        AsyncExitStack() as cleanup,
    ):
        server = Scripted(url, session, cleanup)
        yield server
