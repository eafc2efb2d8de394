"""The anchors on someone else's network, which a second sandbox plays."""

import asyncio
import socket

import pytest
from aiohttp import web
from stellar_sdk import Network
from stellar_sdk.operation import ChangeTrust, Payment

from corridor.errors import CorridorError
from corridor.sandbox.anchor import horizon_client, joining
from corridor.sandbox.anchor.horizon_client import HorizonClient, HorizonError
from corridor.sandbox.anchors_only import AnchorsOnly
from corridor.sandbox.server import Sandbox
from tests.corridor.sandbox.client import AnchorClient, running, using
from tests.corridor.sandbox.front import bad_sequence, in_front_of, problem

PASSPHRASE = Sandbox.network_passphrase
ACCOUNTS = 6  # the issuer and five anchors
SETUP_OPERATIONS = ACCOUNTS + 5  # and the anchors' trustlines


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(horizon_client, "RETRY_SECONDS", 0.01)


@pytest.fixture
async def front(client):
    async with in_front_of(client.sandbox.horizon_url) as front:
        yield front


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "anchors"


@pytest.fixture
async def mxn(folder, front):
    async with joined(folder, front.url) as served:
        yield await served.log_in("mxn", await served.holder())


def joined(folder, url):
    return using(AnchorsOnly(folder, url, PASSPHRASE))


async def refusal(host):
    with pytest.raises(CorridorError) as raised:
        async with host:
            pass
    assert "\n" not in str(raised.value)
    return str(raised.value)


async def funded(anchor, name):
    order = await anchor.order(name)
    assert (await anchor.fund(order)).status == 200
    return order


async def operations_so_far(client):
    records = await client.records("/transactions", limit=200, include_failed="true")
    return sum(each["operation_count"] for each in records)


@pytest.mark.parametrize("name", ["mxn", "ngn"])
async def test_orders_are_delivered_and_refunded(client, folder, name):
    async with joined(folder, client.sandbox.horizon_url + "/") as served:
        assert served.usdc != client.usdc
        anchor = await served.log_in(name, await served.holder())
        paid = await funded(anchor, "Ana Ruiz")
        await anchor.reaches(await funded(anchor, "Test Refund"), "refunded")
        assert [each.order_id for each in anchor.anchor.deliveries()] == [paid["id"]]
        assert (
            await client.balance(anchor.anchor.account, "USDC")
            == {"mxn": "100.0000000", "ngn": "0.0000000"}[name]
        )


async def test_a_restart_creates_nothing_and_catches_up(client, folder, front):
    async with joined(folder, front.url) as served:
        assert await operations_so_far(client) == SETUP_OPERATIONS
        mxn = await served.log_in("mxn", await served.holder())
        order = await mxn.order("Test Refund")
        payment = await mxn.payment(order)
    await client.post(payment)
    front.seen.clear()
    async with joined(folder, front.url) as served:
        await AnchorClient(served, "mxn", mxn.keypair, mxn.token).reaches(order, "refunded")
    assert (front.seen["/friendbot"], front.seen["/transactions"]) == (0, 1)


@pytest.mark.parametrize("path", ["/friendbot", "/transactions"])
@pytest.mark.parametrize("passed_on", [False, True])
async def test_an_interrupted_start_is_finished_by_the_next(client, folder, front, path, passed_on):
    front.once(path, problem(403, "closed\nfor now"), passed_on=passed_on)
    assert "HTTP 403: closed for now" in await refusal(AnchorsOnly(folder, front.url, PASSPHRASE))
    async with joined(folder, front.url):
        assert await operations_so_far(client) == SETUP_OPERATIONS


async def test_a_start_gets_through_rate_limits_and_lost_replies(client, folder, front):
    front.once("/", problem(429))
    front.once("/friendbot", web.Response(status=502, text="<html>"))
    front.once("/friendbot", problem(400, "createAccountAlreadyExist (AAAA)"), passed_on=True)
    front.once("/friendbot", problem(400, "account already funded to starting balance"), passed_on=True)
    front.once("/friendbot", problem(504), passed_on=True)
    front.once("/transactions", problem(504))
    front.once("/transactions", bad_sequence(), passed_on=True)
    front.once("/transactions", problem(504), passed_on=True)
    async with joined(folder, front.url):
        assert (front.faults, await operations_so_far(client)) == ([], SETUP_OPERATIONS)


async def test_a_start_waits_until_horizon_shows_what_friendbot_made(client, folder, front, tmp_path):
    async with joined(folder, front.url) as served:
        accounts = [served.usdc.issuer, *(each.account for each in served.sandbox.anchors.values())]
    async with running(tmp_path / "lagging") as network:
        front.upstream = network.sandbox.horizon_url
        front.seen.clear()
        for account in accounts * 4:
            front.once(f"/accounts/{account}", problem(404))
        async with joined(folder, front.url):
            assert (front.faults, front.seen["/friendbot"], await operations_so_far(network)) == (
                [],
                ACCOUNTS,
                SETUP_OPERATIONS,
            )


async def test_a_start_gives_up_with_the_last_cause(folder, front, monkeypatch):
    monkeypatch.setattr(joining, "PATIENCE_SECONDS", 0)
    front.once("/friendbot", problem(429))
    message = await refusal(AnchorsOnly(folder, front.url, PASSPHRASE))
    assert message.endswith("/friendbot: HTTP 429: Too Many Requests")


async def test_the_wrong_horizon_is_refused_before_anything_is_sent(client, folder, front):
    public = Network.PUBLIC_NETWORK_PASSPHRASE
    assert "public network" in await refusal(AnchorsOnly(folder, front.url, public))
    assert not front.seen
    assert f"serves '{PASSPHRASE}', not 'Other'" in await refusal(AnchorsOnly(folder, front.url, "Other"))
    for root, expected in [
        (web.json_response({"network_passphrase": public}), "public network"),
        (web.json_response({}), "not a Horizon"),
        (web.Response(text="<html>"), "not a JSON object"),
    ]:
        front.once("/", root)
        assert expected in await refusal(AnchorsOnly(folder, front.url, PASSPHRASE))
    assert set(front.seen) == {"/"}
    async with joined(folder, front.url):
        pass


async def test_an_unreachable_horizon_is_named_with_the_cause(folder):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        message = await refusal(AnchorsOnly(folder, url, PASSPHRASE))
    assert message.startswith(f"Cannot reach Horizon at {url}: Cannot connect")
    assert "not an http" in await refusal(AnchorsOnly(folder, "", PASSPHRASE))


async def test_a_folder_keeps_to_its_kind_and_its_network(folder, front, tmp_path):
    async with Sandbox(tmp_path / "full"), joined(folder, front.url):
        pass
    assert "holds a full sandbox" in await refusal(AnchorsOnly(tmp_path / "full", front.url, PASSPHRASE))
    front.once("/", web.json_response({"network_passphrase": "Other"}))
    for host in (Sandbox(folder), AnchorsOnly(folder, front.url, "Other")):
        assert f"holds anchors for the network '{PASSPHRASE}'" in await refusal(host)


@pytest.mark.parametrize("created_by_another", [False, True])
async def test_a_reset_network_is_joined_afresh(
    client, folder, front, tmp_path, monkeypatch, created_by_another
):
    stored = asyncio.Event()

    async def never_answer(horizon, envelope):
        stored.set()
        await asyncio.Future()

    # The old cursor must lie beyond anything that the new network reaches.
    await client.close_ledgers(5000)
    async with joined(folder, front.url) as served:
        old = await served.log_in("mxn", await served.holder())
        with monkeypatch.context() as patch:
            patch.setattr(HorizonClient, "submit", never_answer)
            owed = await funded(old, "Test Refund")
            await stored.wait()

    async with running(tmp_path / "reset") as network:
        front.upstream = network.sandbox.horizon_url
        if created_by_another:
            await network.get("/friendbot", addr=old.anchor.account)
        async with joined(folder, front.url) as served:
            holder, issuer = old.keypair, served.sandbox.issuer
            await served.get("/friendbot", addr=holder.public_key)
            mint = Payment(holder.public_key, served.usdc, "1000", issuer.public_key)
            await served.send(holder, ChangeTrust(served.usdc), mint, signers=[holder, issuer])
            mxn = AnchorClient(served, "mxn", holder, old.token)
            mxn.customers = old.customers

            await mxn.reaches(await funded(mxn, "Ana Ruiz"), "completed")
            await mxn.reaches(await funded(mxn, "Test Refund"), "refunded")
            record = await mxn.show(owed)
            assert (record["status_message"], record["stellar_transaction_id"]) == ("the refund failed", None)
            assert await served.balance(holder, "USDC") == "900.0000000"


async def test_payments_are_read_across_short_refused_and_broken_streams(folder, front):
    front.events_per_stream = 1
    async with joined(folder, front.url) as served:
        mxn = await served.log_in("mxn", await served.holder())
        await mxn.reaches(await funded(mxn, "Ana Ruiz"), "completed")
        for reply in [
            problem(429),
            problem(404),
            web.Response(text='data: "hello"\n\nevent: error\ndata: problem: rate_limit_exceeded\n\n'),
            web.Response(text='data: "hello"\n\ndata: {"paging_tok'),
        ]:
            front.once(f"/accounts/{mxn.anchor.account}/payments", reply)
        for _ in range(3):
            await mxn.reaches(await funded(mxn, "Ana Ruiz"), "completed")
        assert (front.faults, len(mxn.anchor.deliveries())) == ([], 4)


async def test_a_rate_limit_sets_the_pause(client, front):
    for header, pause in [("7", 7), ("86400", 60), ("soon", 0.01)]:
        front.once("/", problem(429, headers={"Retry-After": header}))
        with pytest.raises(HorizonError) as raised:
            await HorizonClient(client.http, front.url, PASSPHRASE).root()
        assert raised.value.pause_seconds == pause


@pytest.mark.parametrize("history_lags", [False, True])
async def test_a_refund_is_sent_once_whatever_horizon_says(mxn, front, history_lags):
    # The anchor keeps this one's money, so it could afford to refund the other twice.
    await funded(mxn, "Test Fail")
    order = await mxn.order("Test Refund")
    payment = await mxn.payment(order)
    front.once("/transactions", problem(429))
    front.once("/transactions", problem(504), passed_on=True)
    front.once("/transactions", bad_sequence())
    if history_lags:
        path = f"/accounts/{mxn.anchor.account}/transactions"
        front.once(path, web.json_response((await mxn.client.get(path, order="desc")).body))
    await mxn.client.request("POST", f"{front.upstream}/transactions", data={"tx": payment.to_xdr()})
    await mxn.reaches(order, "refunded")
    assert (front.faults, await mxn.client.balance(mxn.keypair, "USDC")) == ([], "900.0000000")


async def test_a_refund_signed_on_a_stale_sequence_number_is_signed_again(mxn, front):
    path = f"/accounts/{mxn.anchor.account}"
    stale = (await mxn.client.get(path)).body
    await mxn.reaches(await funded(mxn, "Test Refund"), "refunded")
    front.once(path, web.json_response(stale))
    await mxn.reaches(await funded(mxn, "Test Refund"), "refunded")
    assert (front.faults, await mxn.client.balance(mxn.keypair, "USDC")) == ([], "1000.0000000")
