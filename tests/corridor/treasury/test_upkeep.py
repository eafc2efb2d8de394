"""Channels, and a history that has broken off."""

import asyncio
import json

import pytest
import stellar_sdk as sdk
from aiohttp import web

from bridge import BridgeError
from bridge.signing import channel_keypair
from corridor.customers import deposit_instructions, get_customer
from corridor.sandbox.server import Sandbox
from corridor.treasury.actions import TopUp
from corridor.treasury.upkeep import RepairNetwork, SetChannels, TopUpChannels
from corridor.treasury.views import list_channels
from ledger import XLM, Kind
from tests.proxy import problem
from tests.waiting import until


def channel_key(world, number):
    return channel_keypair(world.app.settings.channel_seed.get_secret_value(), number)


async def test_channels_are_created_and_retired_while_payouts_run(world):
    payouts = [await world.create(amount="1") for _ in range(40)]
    working = world.start(world.work())
    assert len((await world.decide(SetChannels(count=23)))["channels"]) == 23
    await working
    await world.decide(SetChannels(count=1))
    assert (await world.stellar.get(f"/accounts/{channel_key(world, 1).public_key}")).status == 404
    assert [each["number"] for each in (await world.decide(SetChannels(count=2)))["channels"]] == [0, 23]
    assert ((await world.pay())["status"], len(world.deliveries())) == ("completed", len(payouts) + 1)
    assert await world.booked(Kind.SUSPENSE, asset=XLM) == "0.0000000"
    await world.assert_books_are_true()


async def test_a_channel_in_use_is_retired_only_once_it_is_free(world):
    world.sandbox.pause()
    paying = [world.start(world.pay()) for _ in range(2)]
    await until(lambda: world.sql("select 1 from envelopes offset 1"))
    assert [each["status"] for each in (await world.decide(SetChannels(count=1)))["channels"]] == [
        "active",
        "retiring",
    ]
    world.sandbox.resume()
    assert [each["status"] for each in await asyncio.gather(*paying)] == ["completed"] * 2
    world.start(world.app.rails.bridge.channels.keep_up(0.01))
    await until(lambda: list_channels(world.app), lambda channels: len(channels) == 1)
    await world.assert_books_are_true()


async def drain_channels(world):
    """Without using their sequence numbers, as fees would."""
    carrier = await world.stellar.account()
    for key in (channel_key(world, 0), channel_key(world, 1)):
        payment = sdk.Payment(carrier.public_key, sdk.Asset.native(), "4", key.public_key)
        await world.stellar.send(carrier, payment, signers=[carrier, key])


async def test_a_worker_tops_up_a_channel_that_cannot_pay_its_fee(world):
    await drain_channels(world)
    payout_id = await world.create()
    await world.work()
    assert (await world.payout(payout_id))["status"] == "completed"
    assert await world.stellar.balance(channel_key(world, 0)) == "4.9999900"
    assert (await world.decide(TopUpChannels()))["topped_up"] == 1
    assert await world.stellar.balance(channel_key(world, 1)) == "5.0000000"


async def test_a_channel_is_looked_at_only_once_its_fees_could_have_run_it_low(world):
    horizon = await world.proxy_horizon()
    await world.app.rails.bridge.channels.top_up()
    assert horizon.requests == []
    await world.sql("update channels set xlm_sequence = xlm_sequence - 3001 where number = 1")
    assert await world.app.rails.bridge.channels.top_up() == 0
    assert horizon.requests == [("GET", f"/accounts/{channel_key(world, 1).public_key}")]


async def test_channels_that_the_treasury_cannot_afford_are_refused(world):
    await world.deposit(
        world.treasury_key, "9980", to=world.sandbox.issuer.public_key, asset=sdk.Asset.native()
    )
    with pytest.raises(BridgeError, match=r"needs 15\.0000000 and fees for 3 more channels"):
        await world.decide(SetChannels(count=5))


async def prune(world):
    """Put the app behind a Horizon that has dropped all history so far."""
    await world.stellar.close_ledgers(3)
    elder, horizon = await world.stellar.latest_ledger(), await world.proxy_horizon()

    async def pruned(request, forward):
        if request.path.startswith("/ledgers/") and int(request.path.rpartition("/")[2]) < elder:
            return problem(410, "before_history")
        reply = await forward()
        body = json.loads(reply.body)
        if request.path == "/":
            body["history_elder_ledger"] = elder
        elif request.path.endswith("/payments"):
            records = body["_embedded"]["records"]
            records[:] = [each for each in records if int(each["id"]) >> 32 >= elder]
        return web.json_response(
            body, status=reply.status, headers={"Latest-Ledger": reply.headers.get("Latest-Ledger", "0")}
        )

    horizon.intercept = pruned


async def test_a_gap_in_which_nothing_happened_is_skipped(world):
    assert (await world.decide(RepairNetwork()))["repaired"] == "nothing"
    await prune(world)
    assert (await world.decide(RepairNetwork()))["repaired"] == "gap"
    assert (await world.pay())["status"] == "completed"


async def test_a_gap_with_a_deposit_in_it_needs_an_archive(world):
    payer = await world.stellar.holder()
    address = (await deposit_instructions(world.app, await get_customer(world.app, "acme")))["address"]
    await world.deposit(payer, "5", to=address)
    await prune(world)
    await world.deposit(payer, "1", to=address)
    with pytest.raises(BridgeError, match=r"holds 5006\.0000000 USDC and the books say 5001.*--archive"):
        await world.decide(RepairNetwork())
    await world.decide(RepairNetwork(archive=world.sandbox.horizon_url))
    assert await world.funds() == ("5006.0000000", "0.0000000")
    await world.assert_books_are_true()


async def test_after_a_reset_the_money_is_booked_as_lost_and_the_accounts_are_made_anew(world, tmp_path):
    await world.pay()
    await world.stellar.close_ledgers(200)
    await world.app.rails.bridge.follower.catch_up()
    await asyncio.sleep(1.1)  # Close times are whole seconds.
    async with Sandbox(tmp_path / "reset", ledger_seconds=0.05) as reset:
        await world.stellar.request("GET", f"{reset.horizon_url}/friendbot?addr={world.usdc.issuer}")
        await world.reopen(horizon_url=reset.horizon_url, network_passphrase=reset.network_passphrase)
        payout_id = await world.create("ngn")
        await world.app.engine.run(payout_id, wait=False)
        assert "was reset: run `corridor network repair`" in (await world.payout(payout_id))["waiting_for"]

        assert (await world.decide(RepairNetwork()))["repaired"] == "reset"
        assert (await world.booked(Kind.LOSSES), await world.booked(Kind.TREASURY)) == (
            "4900.0000000",
            "0.0000000",
        )
        await world.move(TopUp(amount="4900", key="k"))
        await world.app.engine.signal(payout_id)
        assert (await world.finish(payout_id))["status"] == "completed"
        world.stellar.sandbox, world.stellar.server.horizon_url = reset, reset.horizon_url
        await world.assert_books_are_true()


async def test_the_wrong_network_is_not_taken_for_a_reset(world):
    horizon = await world.proxy_horizon()

    async def other(request, forward):
        reply = await forward()
        reply.body = reply.body.replace(b"Corridor Sandbox", b"Other").replace(b'hash":"', b'hash":"0')
        return reply

    horizon.intercept = other
    with pytest.raises(BridgeError, match="serves the network 'Other"):
        await world.decide(RepairNetwork())
    assert await world.booked(Kind.TREASURY) == "5000.0000000"
