"""Starting, stopping and restarting."""

import asyncio
import socket
import sqlite3
import sys
from contextlib import closing
from types import SimpleNamespace

import aiohttp
import pytest
from stellar_sdk import Keypair
from stellar_sdk.operation import ManageData
from yarl import URL

from corridor.errors import CorridorError
from corridor.sandbox.anchor.horizon_client import HorizonClient
from corridor.sandbox.server import Sandbox
from tests.corridor.sandbox.client import NOTHING, AnchorClient, Client, eventually, reference_of, running

SERVE = """
import asyncio, pathlib, sys
from corridor.sandbox.server import Sandbox

async def main():
    async with Sandbox(pathlib.Path(sys.argv[1]), 0.01) as sandbox:
        print(sandbox.horizon_url, sandbox.far_side_url, sandbox.issuer.secret, flush=True)
        await asyncio.sleep(60)

asyncio.run(main())
"""


def identity(sandbox):
    anchors = [(each.domain, each.account, each.signing_key) for each in sandbox.anchors.values()]
    return sandbox.horizon_url, sandbox.far_side_url, sandbox.issuer.secret, anchors


async def test_everything_survives_a_restart(tmp_path):
    async with running(tmp_path) as client:
        holder = await client.holder()
        await client.send(holder, ManageData("key", "value"))
        mxn, ngn = await client.log_in("mxn", holder), await client.log_in("ngn", holder)
        paid, unpaid, far = await mxn.order(), await mxn.order(), await ngn.order()
        await mxn.fund(paid)
        await mxn.reaches(paid, "completed")
        funding = (await ngn.fund(far)).body
        paths = [f"/accounts/{holder.public_key}", "/ledgers?limit=3", "/payments?join=transactions"]
        before = identity(client.sandbox), [(await client.get(path)).body for path in paths]

    async with running(tmp_path) as client:
        assert (identity(client.sandbox), [(await client.get(path)).body for path in paths]) == before
        mxn = AnchorClient(client, "mxn", holder, mxn.token)
        await mxn.fund(unpaid)
        await mxn.reaches(unpaid, "completed")
        assert [each.order_id for each in mxn.anchor.deliveries()] == [paid["id"], unpaid["id"]]
        assert (await mxn.far_side("GET", reference_of(far))).body == funding


async def test_what_was_answered_survives_a_kill(tmp_path):
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", SERVE, tmp_path, stdout=asyncio.subprocess.PIPE
    )
    try:
        horizon_url, far_side_url, secret = (await process.stdout.readline()).decode().split()
        with pytest.raises(CorridorError, match="already running"):
            await Sandbox(tmp_path).__aenter__()
        remote = SimpleNamespace(
            horizon_url=horizon_url, issuer=Keypair.from_secret(secret), network_passphrase=""
        )
        async with aiohttp.ClientSession() as http:
            client = Client(remote, http, None)
            account = await client.account()
            [ledger] = await client.records("/ledgers", order="desc", limit=1)
            tombstone = await client.request("POST", f"{far_side_url}/fundings/{'0' * 64}/tombstone")
    finally:
        process.kill()
        await process.wait()

    async with running(tmp_path) as client:
        assert await client.balance(account) == "10000.0000000"
        assert (await client.get(f"/ledgers/{ledger['sequence'] + 1}")).body["prev_hash"] == ledger["hash"]
        stored = await client.request("GET", f"{client.sandbox.far_side_url}/fundings/{'0' * 64}")
        assert stored.body == tombstone.body


@pytest.mark.parametrize("landed", [False, True])
async def test_a_refund_cut_short_by_a_restart_is_sent_once(tmp_path, monkeypatch, landed):
    submit, cut_short = HorizonClient.submit, asyncio.Event()

    async def never_answer(horizon, envelope):
        if landed:
            await submit(horizon, envelope)
        cut_short.set()
        await asyncio.Future()

    monkeypatch.setattr(HorizonClient, "submit", never_answer)
    async with running(tmp_path) as client:
        mxn = await client.log_in("mxn", await client.holder())
        # The anchor keeps this one's money, so it could afford to refund the other twice.
        await mxn.fund(await mxn.order("Test Fail"))
        order = await mxn.order("Test Refund")
        await mxn.fund(order)
        await cut_short.wait()

    monkeypatch.undo()
    async with running(tmp_path) as client:
        await AnchorClient(client, "mxn", mxn.keypair, mxn.token).reaches(order, "refunded")
        assert await client.balance(mxn.keypair, "USDC") == "900.0000000"


async def test_a_folder_of_another_version_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "sandbox.sqlite")) as database:
        database.execute("CREATE TABLE orders (id)")
    with pytest.raises(CorridorError, match="another version"):
        await Sandbox(tmp_path).__aenter__()


async def test_a_port_that_was_taken_is_replaced(tmp_path):
    async with Sandbox(tmp_path) as sandbox:
        previous = sandbox.horizon_url
    with socket.create_server(("127.0.0.1", URL(previous).port)):
        async with running(tmp_path) as client:
            assert client.sandbox.horizon_url != previous
            assert (await client.get("/")).status == 200


async def test_a_folder_holds_one_sandbox_and_only_its_owner_can_read_it(client, tmp_path):
    with pytest.raises(CorridorError, match="already running"):
        await Sandbox(tmp_path / "sandbox").__aenter__()
    assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("sandbox/sandbox.sqlite*")} == {0o600}
    async with running(tmp_path / "other") as other:
        assert (await other.get("/ledgers/1")).body["hash"] != (await client.get("/ledgers/1")).body["hash"]


async def test_unusable_settings_and_folders_are_refused(tmp_path):
    for options in ({"ledger_seconds": 0}, {"ledger_seconds": float("nan")}, {"capacity": 0}):
        with pytest.raises(CorridorError, match="must"):
            Sandbox(tmp_path, **options)
    (tmp_path / "sandbox.sqlite").write_text("not a database")
    with pytest.raises(CorridorError, match="Cannot keep the sandbox"):
        await Sandbox(tmp_path).__aenter__()


async def test_a_new_interval_takes_effect_at_once(tmp_path):
    async with running(tmp_path, ledger_seconds=3600) as client:
        start = await client.latest_ledger()
        client.sandbox.ledger_seconds = 0.01
        assert await eventually(client.latest_ledger, lambda ledger: ledger > start + 2)


async def test_exit_ends_open_streams_and_waiting_submissions(tmp_path):
    async with aiohttp.ClientSession() as http:
        async with running(tmp_path) as client:
            envelope, url = await client.build(await client.account(), NOTHING), client.sandbox.horizon_url
            client.sandbox.pause()
            waiting = asyncio.ensure_future(http.post(f"{url}/transactions", data={"tx": envelope.to_xdr()}))
            stream = await http.get(f"{url}/payments", headers={"Accept": "text/event-stream"})
            await eventually(lambda: client.offer(envelope), lambda status: status == "DUPLICATE")
        with pytest.raises(aiohttp.ClientError):
            await waiting
        with pytest.raises(aiohttp.ClientError):
            await stream.read()
    assert await eventually(only_this_task_is_left)


async def only_this_task_is_left():
    return asyncio.all_tasks() == {asyncio.current_task()}
