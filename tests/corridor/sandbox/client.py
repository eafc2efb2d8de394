"""A user of the sandbox: the unmodified SDK for Stellar, and plain HTTP for the rest."""

import asyncio
from base64 import b64decode
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

import aiohttp
from stellar_sdk import (
    AiohttpClient,
    Asset,
    Keypair,
    ServerAsync,
    TransactionBuilder,
    TransactionEnvelope,
    xdr,
)
from stellar_sdk.exceptions import BadRequestError
from stellar_sdk.operation import BumpSequence, ChangeTrust, Payment

from corridor.sandbox.server import Sandbox

XLM = Asset.native()
NOTHING = BumpSequence(0)


class Reply(NamedTuple):
    status: int
    body: Any
    headers: Any


async def eventually(read, accept=bool):
    async with asyncio.timeout(30):
        while True:
            if accept(value := await read()):
                return value
            await asyncio.sleep(0.01)


@asynccontextmanager
async def running(folder, ledger_seconds=0.01, **options):
    async with using(Sandbox(folder, ledger_seconds, **options)) as client:
        yield client


@asynccontextmanager
async def using(host):
    async with (
        host as sandbox,
        aiohttp.ClientSession() as http,
        ServerAsync(sandbox.horizon_url, AiohttpClient()) as server,
    ):
        yield Client(sandbox, http, server)


class Client:
    def __init__(self, sandbox, http, server):
        self.sandbox = sandbox
        self.http = http
        self.server = server
        self.passphrase = sandbox.network_passphrase
        self.usdc = Asset("USDC", sandbox.issuer.public_key)

    async def request(self, method, url, **options):
        async with self.http.request(method, url, **options) as response:
            return Reply(response.status, await response.json(), response.headers)

    async def get(self, path, **params):
        return await self.request("GET", self.sandbox.horizon_url + path, params=params)

    async def records(self, path, **params):
        return (await self.get(path, **params)).body["_embedded"]["records"]

    async def post(self, envelope, path="/transactions"):
        text = envelope if isinstance(envelope, str) else envelope.to_xdr()
        return await self.request("POST", self.sandbox.horizon_url + path, data={"tx": text})

    async def offer(self, envelope):
        """Submit without waiting. Return the status, or for a refusal, the name of its result code."""
        body = (await self.post(envelope, "/transactions_async")).body
        if body["tx_status"] == "ERROR":
            return xdr.TransactionResult.from_xdr(body["error_result_xdr"]).result.code.name
        return body["tx_status"]

    async def landed(self, envelope):
        reply = await self.get(f"/transactions/{envelope.hash_hex()}")
        return reply.body if reply.status == 200 else None

    async def close_ledgers(self, count=1):
        for _ in range(count):
            await self.sandbox.close_ledger()

    async def latest_ledger(self):
        return (await self.get("/")).body["history_latest_ledger"]

    async def account(self):
        keypair = Keypair.random()
        assert (await self.get("/friendbot", addr=keypair.public_key)).status == 200
        return keypair

    async def accounts(self, count):
        return await asyncio.gather(*(self.account() for _ in range(count)))

    async def holder(self, amount="1000"):
        keypair, issuer = await self.account(), self.sandbox.issuer
        mint = Payment(keypair.public_key, self.usdc, amount, issuer.public_key)
        await self.send(keypair, ChangeTrust(self.usdc), mint, signers=[keypair, issuer])
        return keypair

    async def balance(self, account, code=None):
        address = account if isinstance(account, str) else account.public_key
        balances = (await self.server.accounts().account_id(address).call())["balances"]
        return next((each["balance"] for each in balances if each.get("asset_code") == code), None)

    async def sequence(self, keypair):
        return (await self.server.load_account(keypair.public_key)).sequence

    async def build(self, source, *operations, signers=None, fee=100, skip=0, times=(0, 0), prepare=None):
        account = await self.server.load_account(source.public_key)
        account.sequence += skip
        builder = TransactionBuilder(account, self.passphrase, fee).add_time_bounds(*times)
        for operation in operations:
            builder.append_operation(operation)
        if prepare:
            prepare(builder)
        envelope = builder.build()
        for signer in [source] if signers is None else signers:
            envelope.sign(signer)
        return envelope

    def bump(self, payer, inner, fee, signers=None):
        """Wrap an envelope in a fee bump that offers `fee` in all."""
        envelope = TransactionBuilder.build_fee_bump_transaction(
            payer.public_key, 10**6, inner, self.passphrase
        )
        envelope.transaction.fee = fee
        for signer in [payer] if signers is None else signers:
            envelope.sign(signer)
        return envelope

    async def send(self, source, *operations, **options):
        envelope = await self.build(source, *operations, **options)
        return await self.server.submit_transaction(envelope, skip_memo_required_check=True)

    async def failure(self, envelope):
        try:
            await self.server.submit_transaction(envelope, skip_memo_required_check=True)
        except BadRequestError as error:
            return error.extras["result_codes"]
        raise AssertionError("the transaction succeeded")

    async def log_in(self, name, keypair, **params):
        anchor = AnchorClient(self, name, keypair)
        reply = await anchor.call(
            "POST", "/auth", json={"transaction": await anchor.signed_challenge(**params)}
        )
        anchor.token = reply.body["token"]
        return anchor


class AnchorClient:
    def __init__(self, client, name, keypair, token=None):
        self.client = client
        self.name = name
        self.keypair = keypair
        self.token = token
        self.anchor = client.sandbox.anchors[name]
        self.customers = 0

    async def call(self, method, path, **options):
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        return await self.client.request(
            method, f"http://{self.anchor.domain}{path}", headers=headers, **options
        )

    async def signed_challenge(self, **params):
        reply = await self.call("GET", "/auth", params={"account": self.keypair.public_key, **params})
        challenge = TransactionEnvelope.from_xdr(reply.body["transaction"], self.client.passphrase)
        challenge.sign(self.keypair)
        return challenge.to_xdr()

    async def register(self, name):
        self.customers += 1
        first_name, last_name = name.split(" ", 1)
        fields = {
            "memo": str(self.customers),
            "memo_type": "id",
            "type": "sep31-receiver",
            "first_name": first_name,
            "last_name": last_name,
            "bank_account_number": "0123456789",
            **({"clabe_number": "032180000118359719"} if self.name == "mxn" else {"bank_number": "058"}),
        }
        return await self.call("PUT", "/kyc/customer", json=fields)

    async def try_order(self, name="Ana Ruiz", **changes):
        fields = {
            "amount": "100",
            "asset_code": "USDC",
            "asset_issuer": self.client.usdc.issuer,
            "destination_asset": f"iso4217:{self.name.upper()}",
            "funding_method": "bank_account",
            "receiver_id": (await self.register(name)).body["id"],
            "fields": {"transaction": {}},
        }
        return await self.call("POST", "/sep31/transactions", json=fields | changes)

    async def order(self, name="Ana Ruiz"):
        return (await self.try_order(name)).body

    async def show(self, order):
        return (await self.call("GET", f"/sep31/transactions/{order['id']}")).body["transaction"]

    async def reaches(self, order, status):
        return await eventually(lambda: self.show(order), lambda record: record["status"] == status)

    async def payment(self, order, amount="100", asset=None, source=None):
        payment = Payment(order["stellar_account_id"], asset or self.client.usdc, amount, source)
        memo = b64decode(order["stellar_memo"])
        return await self.client.build(
            self.keypair, payment, prepare=lambda builder: builder.add_hash_memo(memo)
        )

    async def fund(self, order, amount="100"):
        """Fund an order on the rail that this anchor uses."""
        if self.name == "mxn":
            return await self.client.post(await self.payment(order, amount))
        return await self.put_funding(reference_of(order), order, amount=amount)

    async def put_funding(self, reference, order, **changes):
        funding = {
            "destination": order["stellar_account_id"],
            "memo_type": order["stellar_memo_type"],
            "memo": order["stellar_memo"],
            "asset": f"USDC:{self.client.usdc.issuer}",
            "amount": "100.0000000",
        }
        return await self.far_side("PUT", reference, json=funding | changes)

    async def far_side(self, method, path, **options):
        return await self.client.request(
            method, f"{self.client.sandbox.far_side_url}/fundings/{path}", **options
        )


def reference_of(order):
    return b64decode(order["stellar_memo"]).hex()
