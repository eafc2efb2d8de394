"""A user of the sandbox: the unmodified SDK for Stellar, and plain HTTP for the rest."""

import asyncio
from base64 import b64decode
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

import aiohttp
from stellar_sdk import (
    AiohttpClient,
    Asset,
    HashMemo,
    IdMemo,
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
            body = await (response.json() if "json" in response.content_type else response.text())
            return Reply(response.status, body, response.headers)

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
        anchor.token, anchor.memo = reply.body["token"], params.get("memo")
        return anchor


class AnchorClient:
    def __init__(self, client, name, keypair, token=None):
        self.client = client
        self.name = name
        self.keypair = keypair
        self.token = token
        self.anchor = client.sandbox.anchors[name]
        self.customers = 0
        self.memo = None

    @property
    def kind(self):
        return "sep6" if self.anchor.protocol == "sep6" else "sep31-receiver"

    @property
    def pair(self):
        return {
            "sell_asset": f"stellar:USDC:{self.client.usdc.issuer}",
            "buy_asset": f"iso4217:{self.anchor.currency}",
            "buy_delivery_method": "bank_account",
            "context": self.anchor.protocol,
        }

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

    async def register(self, name, **changes):
        """Make a new record, unless the login has a memo and so only one."""
        self.customers += 1
        first_name, last_name = name.split(" ", 1)
        fields = {
            "memo": self.memo or str(self.customers),
            "memo_type": "id",
            "type": self.kind,
            "first_name": first_name,
            "last_name": last_name,
            "bank_account_number": "0123456789",
            "clabe_number": "032180000118359719",
            "bank_number": "058",
        }
        return await self.put_customer(**fields | changes)

    async def put_customer(self, **fields):
        method = "POST" if self.anchor.dialect == "cowrie" else "PUT"
        return await self.call(method, "/kyc/customer", json=fields)

    async def customer(self, **params):
        return (await self.call("GET", "/kyc/customer", params={"type": self.kind, **params})).body

    async def try_quote(self, **changes):
        return await self.call("POST", "/sep38/quote", json=self.pair | {"sell_amount": "100"} | changes)

    async def try_order(self, name="Ana Ruiz", **changes):
        """Ask as the anchor's protocol and dialect want. A change to None leaves a parameter out."""
        customer = (await self.register(name)).body["id"]
        fields = {
            "amount": "100",
            "destination_asset": self.pair["buy_asset"],
            "funding_method": "bank_account",
        }
        if self.anchor.protocol == "sep6":
            fields["source_asset"] = self.pair["sell_asset"] if self.anchor.dialect == "polaris" else "USDC"
            if self.anchor.dialect in ("polaris", "cowrie"):
                fields |= {"type": "bank_account", "dest": "0123456789"}
            query = {name: value for name, value in (fields | changes).items() if value is not None}
            return await self.call("GET", "/sep6/withdraw-exchange", params=query)
        bank = {"account_number": "0123456789", "bank_name": "Test Bank", "type": "NIBSS"}
        fields |= {
            "asset_code": "USDC",
            "asset_issuer": self.client.usdc.issuer,
            "receiver_id": customer,
            "fields": {"transaction": bank if self.anchor.dialect == "cowrie" else {}},
        }
        return await self.call("POST", "/sep31/transactions", json=fields | changes)

    async def order(self, name="Ana Ruiz", **changes):
        """Open an order, and return its id and instructions under their SEP-31 names."""
        order = (await self.try_order(name, **changes)).body
        if "stellar_memo" in order:
            return order
        if self.anchor.protocol == "sep31":
            return await self.reaches(order, "pending_sender")
        record = await self.reaches(order, "pending_user_transfer_start")
        return {
            "id": order["id"],
            "stellar_account_id": record["withdraw_anchor_account"],
            "stellar_memo": record["withdraw_memo"],
            "stellar_memo_type": record["withdraw_memo_type"],
        }

    async def show(self, order):
        path = "/sep6/transaction?id=" if self.anchor.protocol == "sep6" else "/sep31/transactions/"
        return (await self.call("GET", path + order["id"])).body["transaction"]

    async def reaches(self, order, status):
        return await self.until(order, lambda record: record["status"] == status)

    async def until(self, order, accept):
        return await eventually(lambda: self.show(order), accept)

    async def payment(self, order, amount="100", asset=None, source=None):
        payment = Payment(order["stellar_account_id"], asset or self.client.usdc, amount, source)
        is_id = order["stellar_memo_type"] == "id"
        memo = IdMemo(int(order["stellar_memo"])) if is_id else HashMemo(reference_of(order))
        return await self.client.build(self.keypair, payment, prepare=lambda builder: builder.add_memo(memo))

    async def fund(self, order, amount="100"):
        """Fund an order on the rail that this anchor uses."""
        if self.name != "ngn":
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


async def visit(client, name, dialect="plain"):
    """Log in with some USDC. In SEP-6 the login is the customer, so there it has a memo."""
    client.sandbox.anchors[name].dialect = dialect
    return await client.log_in(name, await client.holder(), **({"memo": "1"} if name == "eur" else {}))


def reference_of(order):
    memo = order["stellar_memo"]
    if order["stellar_memo_type"] == "id":
        return f"{int(memo):064x}"
    return memo if len(memo) == 64 else b64decode(memo).hex()
