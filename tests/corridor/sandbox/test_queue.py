"""The queue between admission and a ledger."""

import asyncio
import time

import pytest
from stellar_sdk.operation import Payment

from corridor.sandbox.horizon import submitting
from tests.corridor.sandbox.client import NOTHING, XLM, running


@pytest.fixture
async def client(tmp_path):
    async with running(tmp_path, capacity=2) as client:
        yield client


async def test_a_source_has_one_place_in_the_queue(client, alice):
    client.sandbox.pause()
    first, following = await client.build(alice, NOTHING), await client.build(alice, NOTHING, skip=1)
    assert await client.offer(first) == "PENDING"
    assert await client.offer(first) == "DUPLICATE"
    assert await client.offer(await client.build(alice, NOTHING, fee=10_000)) == "TRY_AGAIN_LATER"
    assert await client.offer(following) == "TRY_AGAIN_LATER"
    assert await client.offer(await client.build(alice, NOTHING, skip=-1)) == "txBAD_SEQ"
    assert await client.landed(first) is None

    await client.close_ledgers()
    assert await client.landed(first)
    assert await client.offer(following) == "PENDING"


async def test_an_applied_envelope_is_banned_for_ten_ledgers(client, alice):
    client.sandbox.pause()
    envelope = await client.build(alice, NOTHING)
    await client.offer(envelope)
    await client.close_ledgers(1 + 9)
    assert await client.offer(envelope) == "TRY_AGAIN_LATER"
    assert (await client.post(envelope)).status == 200
    await client.close_ledgers()
    assert await client.offer(envelope) == "txBAD_SEQ"


async def test_replacing_takes_a_fee_bump_at_ten_times_the_bid(client, alice):
    client.sandbox.pause()
    queued, other = await client.build(alice, NOTHING), await client.build(alice, NOTHING, times=(1, 0))
    await client.offer(queued)
    assert await client.offer(client.bump(alice, other, 1999)) == "txINSUFFICIENT_FEE"
    assert await client.offer(client.bump(alice, other, 2000)) == "PENDING"
    await client.close_ledgers(2)
    assert await client.landed(queued) is None
    assert (await client.landed(other))["fee_charged"] == "200"


async def test_a_payer_must_cover_all_of_its_queued_bids(client):
    payer, one, two = await client.accounts(3)
    client.sandbox.pause()
    most = 6000 * 10**7
    assert await client.offer(client.bump(payer, await client.build(one, NOTHING), most)) == "PENDING"
    second = client.bump(payer, await client.build(two, NOTHING), most)
    assert await client.offer(second) == "txINSUFFICIENT_BALANCE"
    await client.close_ledgers()
    assert await client.offer(second) == "PENDING"


async def test_a_full_ledger_takes_the_highest_bids_at_the_lowest_of_them(client):
    sources = await client.accounts(3)
    client.sandbox.pause()
    await client.close_ledgers(5)
    low, middle, high = [
        await client.build(source, NOTHING, fee=fee)
        for source, fee in zip(sources, (200, 300, 900), strict=True)
    ]
    for envelope in (low, middle, high):
        await client.offer(envelope)
    await client.close_ledgers()
    assert await client.landed(low) is None
    assert [(await client.landed(each))["fee_charged"] for each in (middle, high)] == ["300", "300"]

    await client.close_ledgers()
    assert (await client.landed(low))["fee_charged"] == "100"
    stats = await client.server.fee_stats().call()
    assert stats["ledger_capacity_usage"] == "0.30"
    assert [stats["max_fee"][name] for name in ("min", "p50", "p99")] == ["200", "300", "900"]
    assert [stats["fee_charged"][name] for name in ("min", "mode", "max")] == ["100", "300", "300"]


async def test_a_fee_bump_takes_the_room_of_an_operation(client, alice, bob):
    client.sandbox.pause()
    bumped, plain = (
        client.bump(alice, await client.build(alice, NOTHING), 1000),
        await client.build(bob, NOTHING),
    )
    await client.offer(plain)
    await client.offer(bumped)
    await client.close_ledgers()
    assert await client.landed(bumped)
    assert await client.landed(plain) is None


async def test_an_envelope_left_out_four_times_is_dropped_and_banned(client, alice):
    client.sandbox.pause()
    too_big = await client.build(alice, NOTHING, NOTHING, NOTHING)
    await client.offer(too_big)
    await client.close_ledgers(3)
    assert await client.offer(too_big) == "DUPLICATE"
    await client.close_ledgers()
    assert await client.offer(too_big) == "TRY_AGAIN_LATER"
    await client.close_ledgers(9)
    assert await client.offer(too_big) == "TRY_AGAIN_LATER"
    await client.close_ledgers()
    assert await client.offer(too_big) == "PENDING"


async def test_an_envelope_that_expires_in_the_queue_never_lands(client, alice, bob, monkeypatch):
    client.sandbox.pause()
    now = int(time.time())
    envelope = await client.build(alice, Payment(bob.public_key, XLM, "1"), times=(0, now + 60))
    assert await client.offer(envelope) == "PENDING"
    monkeypatch.setattr(time, "time", lambda: now + 61)
    await client.close_ledgers()
    assert await client.landed(envelope) is None
    assert await client.balance(alice) == "10000.0000000"


async def test_an_envelope_that_passes_its_last_ledger_in_the_queue_never_lands(client, alice, bob):
    client.sandbox.pause()
    limit = await client.latest_ledger() + 2
    bounded = await client.build(alice, NOTHING, prepare=lambda builder: builder.set_ledger_bounds(0, limit))
    assert await client.offer(bounded) == "PENDING"
    await client.offer(await client.build(bob, NOTHING, NOTHING, fee=500))
    await client.close_ledgers(2)
    assert await client.landed(bounded) is None


async def test_a_submission_that_times_out_can_still_land(client, alice, monkeypatch):
    monkeypatch.setattr(submitting, "SUBMISSION_SECONDS", 0.01)
    client.sandbox.pause()
    envelope = await client.build(alice, NOTHING)
    reply = await client.post(envelope)
    assert (reply.status, reply.body["extras"]["hash"]) == (504, envelope.hash_hex())
    await client.close_ledgers()
    assert await client.landed(envelope)


async def test_concurrent_copies_of_an_envelope_land_once(client, alice, bob):
    envelope = await client.build(alice, Payment(bob.public_key, XLM, "1"))
    replies = await asyncio.gather(*(client.post(envelope) for _ in range(5)))
    assert {(reply.status, reply.body["hash"]) for reply in replies} == {(200, envelope.hash_hex())}
    assert await client.balance(bob) == "10001.0000000"
