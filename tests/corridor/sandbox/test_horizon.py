"""Reading: pages, streams, ledgers and friendbot."""

import asyncio
import io
import time
from base64 import b64decode
from contextlib import aclosing
from hashlib import sha256
from itertools import pairwise

import aiohttp
from stellar_sdk import Keypair, Server, xdr
from stellar_sdk.operation import CreateAccount, Payment

from corridor.sandbox.horizon import feeds
from corridor.sandbox.server import Sandbox
from tests.corridor.sandbox.client import NOTHING, XLM


def amounts(records):
    return [int(float(record.get("amount") or record["starting_balance"])) for record in records]


async def test_payments_are_paged_by_exclusive_cursor(client, alice, bob):
    record = await client.send(alice, *(Payment(bob.public_key, XLM, str(each)) for each in range(1, 13)))
    path = f"/accounts/{bob.public_key}/payments"
    first = (await client.get(path)).body
    assert amounts(first["_embedded"]["records"]) == [10_000, *range(1, 10)]
    rest = (await client.request("GET", first["_links"]["next"]["href"])).body["_embedded"]["records"]
    assert amounts(rest) == [10, 11, 12]
    assert int(rest[0]["paging_token"]) == record["ledger"] << 32 | 1 << 12 | 10

    assert amounts(await client.records(path, order="desc", limit=2)) == [12, 11]
    assert amounts(await client.records(path, order="desc", limit=2, cursor=rest[0]["id"])) == [9, 8]
    assert await client.records(path, cursor="now") == []
    assert await client.records(path, cursor=2**63 - 1) == []
    assert amounts(await client.records("/payments", order="desc", limit=1, cursor="now")) == [12]


async def test_failures_are_hidden_unless_asked_for(client, alice, bob):
    envelope = await client.build(alice, Payment(bob.public_key, XLM, "20000"))
    await client.failure(envelope)
    for path in ("/payments", f"/accounts/{bob.public_key}/payments"):
        assert 20_000 not in amounts(await client.records(path))
        assert 20_000 in amounts(await client.records(path, include_failed="true"))
    for path in ("/transactions", f"/accounts/{alice.public_key}/transactions"):
        assert all(each["successful"] for each in await client.records(path))
        assert (await client.records(path, include_failed="true"))[-1]["hash"] == envelope.hash_hex()
    [payment] = await client.records(f"/transactions/{envelope.hash_hex()}/payments")
    assert payment["transaction_successful"] is False


async def test_a_channel_has_the_transaction_but_not_the_payment(client, alice, bob):
    channel = await client.account()
    payment = Payment(bob.public_key, XLM, "7", source=alice.public_key)
    record = await client.send(channel, payment, signers=[channel, alice])
    for account, expected in [(channel, [10_000]), (alice, [10_000, 7]), (bob, [10_000, 7])]:
        assert amounts(await client.records(f"/accounts/{account.public_key}/payments")) == expected
        assert (await client.records(f"/accounts/{account.public_key}/transactions"))[-1] == record
    assert (await client.records("/payments", join="transactions"))[-1]["transaction"] == record


async def test_ledgers_form_a_chain_that_follows_the_wall_clock(client, alice):
    started = int(time.time())
    record = await client.send(alice, NOTHING, NOTHING)
    client.sandbox.pause()
    await client.close_ledgers(20)
    ledgers = await client.records("/ledgers", cursor=(record["ledger"] - 1) << 32, limit=200)
    assert (ledgers[0]["sequence"], ledgers[0]["operation_count"]) == (record["ledger"], 2)
    assert ledgers[0]["closed_at"] == record["created_at"]
    for earlier, later in pairwise(ledgers):
        assert later["prev_hash"] == earlier["hash"] == sha256(b64decode(earlier["header_xdr"])).hexdigest()
        close_time = xdr.LedgerHeader.from_xdr(later["header_xdr"]).scp_value.close_time.time_point.uint64
        assert started <= close_time <= time.time()
    assert (
        await client.records("/ledgers", order="desc", cursor=ledgers[1]["paging_token"], limit=1)
        == ledgers[:1]
    )
    assert await client.server.ledgers().ledger(record["ledger"]).call() == ledgers[0]

    account = await client.get(f"/accounts/{alice.public_key}")
    assert int(account.headers["Latest-Ledger"]) == ledgers[-1]["sequence"] == await client.latest_ledger()
    assert "Latest-Ledger" not in (await client.get("/payments")).headers


async def test_the_sdk_streams_what_has_happened_and_then_what_happens(client, alice, bob):
    payments = client.server.payments().for_account(bob.public_key).cursor("0").stream()
    transactions = client.server.transactions().for_account(bob.public_key).cursor("0").stream()
    async with aclosing(payments), aclosing(transactions):
        assert (await anext(payments))["transaction_hash"] == (await anext(transactions))["hash"]
        record = await client.send(alice, Payment(bob.public_key, XLM, "3"))
        assert (await anext(payments))["amount"] == "3.0000000"
        assert await anext(transactions) == record


async def test_a_stream_resumes_from_the_last_event_and_says_goodbye(client, alice, bob, monkeypatch):
    monkeypatch.setattr(feeds, "STREAM_SECONDS", 0.05)
    first, second = await client.records("/payments")
    headers = {"Accept": "text/event-stream", "Last-Event-ID": first["id"]}
    async with client.http.get(
        f"{client.sandbox.horizon_url}/payments?cursor=0", headers=headers
    ) as response:
        hello, event, goodbye = (await response.text()).strip().split("\n\n")
    assert hello.endswith('data: "hello"')
    assert event.startswith(f"id: {second['id']}\ndata: {{")
    assert goodbye.endswith('data: "byebye"')


async def test_the_synchronous_sdk_works_too(client, alice, bob):
    envelope = await client.build(alice, Payment(bob.public_key, XLM, "3"))

    def use():
        with Server(client.sandbox.horizon_url) as server:
            record = server.submit_transaction(envelope)
            stream = server.payments().for_account(bob.public_key).cursor(record["paging_token"]).stream()
            return server.fetch_base_fee(), next(stream)["amount"]

    assert await asyncio.to_thread(use) == (100, "3.0000000")


async def test_friendbot_funds_a_crowd_in_a_ledger_or_two(tmp_path):
    addresses = [Keypair.random().public_key for _ in range(150)]
    connector = aiohttp.TCPConnector(limit=0)
    async with Sandbox(tmp_path, 0.7) as sandbox, aiohttp.ClientSession(connector=connector) as http:

        async def fund(address):
            async with http.post(f"{sandbox.horizon_url}/friendbot", data={"addr": address}) as response:
                return await response.json()

        records = await asyncio.gather(*map(fund, addresses + addresses[:1]))
        async with http.get(f"{sandbox.horizon_url}/payments?limit=200") as response:
            payments = (await response.json())["_embedded"]["records"]
    assert len({record.get("ledger") for record in records[:-1]}) <= 2
    assert sorted(payment["account"] for payment in payments) == sorted(addresses)


async def test_friendbot_tops_up_only_an_account_below_the_starting_balance(client, alice):
    reply = await client.get("/friendbot", addr=alice.public_key)
    assert (reply.status, reply.body["detail"]) == (400, "account already funded to starting balance")
    poor = Keypair.random()
    await client.send(alice, CreateAccount(poor.public_key, "2"))
    await client.request("POST", f"{client.sandbox.horizon_url}/friendbot?addr={poor.public_key}")
    assert await client.balance(poor) == "10002.0000000"


async def test_bad_requests_get_a_problem_document(client):
    absent, url = Keypair.random().public_key, client.sandbox.horizon_url
    form = "application/x-www-form-urlencoded"
    for method, path, options, status in [
        ("GET", f"/accounts/{absent}", {}, 404),
        ("GET", f"/accounts/{absent}/payments", {}, 404),
        ("GET", "/accounts/nobody", {}, 400),
        ("GET", "/accounts/%C3%A9%00", {}, 400),
        ("GET", f"/transactions/{'0' * 64}/payments", {}, 404),
        ("GET", "/transactions/xyz", {}, 400),
        ("GET", "/ledgers/4000000000", {}, 404),
        ("GET", f"/ledgers/{'9' * 30}", {}, 400),
        ("GET", "/payments?limit=201", {}, 400),
        ("GET", "/payments?limit=0", {}, 400),
        ("GET", "/payments?cursor=-1", {}, 400),
        ("GET", f"/payments?cursor={2**63}", {}, 400),
        ("GET", "/payments?order=up", {}, 400),
        ("GET", "/payments?memo=1", {}, 400),
        ("GET", "/payments?include_failed=maybe", {}, 400),
        ("GET", "/transactions?join=transactions", {}, 400),
        ("GET", "/payments?order=desc", {"headers": {"Accept": "text/event-stream"}}, 400),
        ("GET", "/fee_stats", {"headers": {"Accept": "text/event-stream"}}, 406),
        ("GET", "/", {"headers": {"Host": "é"}}, 400),
        ("GET", "/order_book", {}, 404),
        ("GET", "/friendbot", {}, 400),
        ("GET", "/friendbot?addr=G", {}, 400),
        ("DELETE", "/transactions", {}, 405),
        ("POST", "/transactions", {}, 400),
        ("POST", "/transactions", {"json": {"tx": "AAAA"}}, 415),
        ("POST", "/transactions", {"data": {"tx": "A" * 200_000}}, 413),
        ("POST", "/transactions", {"data": {"tx": io.BytesIO(b"a file")}}, 400),
        ("POST", "/transactions", {"data": b"tx=\xff", "headers": {"Content-Type": form}}, 400),
        ("POST", "/transactions", {"data": b"tx=a", "headers": {"Content-Type": f"{form}; charset=no"}}, 400),
        ("POST", "/transactions", {"data": b"tx=a", "headers": {"Content-Type": "multipart/form-data"}}, 400),
    ]:
        reply = await client.request(method, url + path, **options)
        assert (path, reply.status, reply.body["status"]) == (path, status, status)
        assert reply.headers["Content-Type"].startswith("application/problem+json")
