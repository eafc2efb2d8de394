"""The bridge alone, behind a Horizon that misbehaves."""

import asyncio
from dataclasses import replace
from urllib.parse import parse_qs

import pytest
import stellar_sdk as sdk
from aiohttp import web

import ledger
from bridge import Memo, Mismatch, Movement, MovementFailed, NotYet, attempt
from bridge.mover import Bridge
from bridge.signing import channel_keypair
from ledger import UNIT, Account, Kind
from ledger.batching import write_all
from tests.proxy import problem
from tests.waiting import until
from tests.world import quiet_is_over


class Unfenced:
    """Commits for a caller that nobody can replace."""

    def __init__(self, database):
        self.database, self.entries, self.writes = database, [], []

    def book(self, *entries):
        self.entries += entries

    def write(self, *writes):
        self.writes += writes

    async def checkpoint(self):
        entries, writes, self.entries, self.writes = self.entries, self.writes, [], []
        async with self.database.begin() as connection:
            await ledger.post(connection, entries)
            await write_all(connection, writes)


class Bench:
    def __init__(self, world, horizon):
        self.world, self.horizon = world, horizon
        treasury, escrow = Account(Kind.TREASURY, world.usdc), Account(Kind.ESCROW, world.usdc)
        memo = Memo("hash:" + "ab" * 32)
        self.movement = Movement("m", "test", "ref", treasury, world.escrow, escrow, 7 * UNIT, memo)
        self.swallowed = []
        self.use(envelope_seconds=60)

    def use(self, max_fee=100, **options):
        app = self.world.app
        self.bridge = Bridge(
            app.database,
            app.rails.horizon,
            app.rails.signer,
            app.rails.bridge.bookkeeper,
            max_fee=max_fee,
            poll_seconds=0.01,
            **options,
        )
        self.world.cleanup.push_async_callback(self.bridge.close)

    async def move(self, movement=None, **options):
        return await self.bridge.move(movement or self.movement, Unfenced(self.world.app.database), **options)

    async def cancel(self):
        return await self.bridge.cancel(self.movement, Unfenced(self.world.app.database))

    async def swallow(self, request, forward):
        """Keep each submitted envelope back, and answer as a timeout does."""
        if request.method != "POST":
            return await forward()
        self.swallowed.append(parse_qs(await request.text())["tx"][0])
        return problem(504, "timeout")

    async def leave_in_flight(self):
        """Sign and submit an envelope that has not reached the network, and walk away."""
        self.horizon.intercept = self.swallow
        moving = self.world.start(self.move())
        await until(lambda: asyncio.sleep(0, self.swallowed))
        moving.cancel()
        await asyncio.wait([moving])
        self.horizon.intercept = None
        return self.swallowed[0]

    async def assert_paid(self, times):
        assert len(await self.world.sent()) == times
        assert await self.world.booked(Kind.ESCROW) == f"{7 * times}.0000000"
        await self.world.assert_books_are_true()


@pytest.fixture
async def bench(world):
    return Bench(world, await world.proxy_horizon())


async def test_a_second_call_gives_the_first_landing_without_the_network(bench):
    landing = await bench.move()
    bench.horizon.requests.clear()
    assert await bench.move() == await bench.cancel() == landing
    assert bench.horizon.requests == []
    await bench.assert_paid(1)


async def test_an_envelope_is_on_record_before_it_is_submitted(bench):
    on_record = []

    async def look(request, forward):
        if request.method == "POST":
            submitted = parse_qs(await request.text())["tx"][0]
            on_record.append((submitted,) in await bench.world.sql("select xdr from envelopes"))
        return await forward()

    bench.horizon.intercept = look
    await bench.move()
    assert set(on_record) == {True}


async def test_an_envelope_that_lands_after_three_timeouts_is_the_one_payment(bench):
    bench.horizon.intercept = bench.swallow
    moving = bench.world.start(bench.move())
    await until(lambda: asyncio.sleep(0, len(bench.swallowed) >= 3))
    assert await bench.world.booked(Kind.ESCROW) == "0.0000000"
    landed = await bench.world.stellar.post(bench.swallowed[0])
    assert (await moving).transaction == landed.body["hash"]
    await bench.assert_paid(1)


@pytest.mark.parametrize("channel_lags_too", [True, False])
async def test_a_bad_sequence_from_a_lagging_horizon_proves_nothing(bench, channel_lags_too):
    bench.use(envelope_seconds=3)
    hidden = ("/payments", "/transactions") if channel_lags_too else ("/payments",)
    looks = []

    async def lagging(request, forward):
        reply = await forward()
        if request.method == "POST":
            return web.json_response(
                {"tx_status": "ERROR", "error_result_xdr": "AAAAAAAAAGT////7AAAAAA=="}, status=400
            )
        looks.extend([request.path] if request.path.endswith("/transactions") else [])
        return web.json_response({"_embedded": {"records": []}}) if request.path.endswith(hidden) else reply

    bench.horizon.intercept = lagging
    moving = bench.world.start(bench.move())
    await until(lambda: asyncio.sleep(0, len(looks) >= 10))
    assert not moving.done()
    bench.horizon.intercept = None
    await moving
    assert await bench.world.sql("select count(distinct (channel, sequence)) from envelopes") == [(1,)]
    await bench.assert_paid(1)


async def test_an_expired_envelope_is_replaced_in_the_same_slot_after_a_recheck(bench):
    bench.use(envelope_seconds=2)
    checks = []

    async def swallow_the_first(request, forward):
        return await (bench.swallow(request, forward) if len(checks) == 1 else forward())

    async def recheck():
        checks.append(1)

    bench.horizon.intercept = swallow_the_first
    await bench.move(before_signing=recheck)
    (counts,) = await bench.world.sql("select count(*), count(distinct (channel, sequence)) from envelopes")
    assert counts == (len(checks), 1)
    assert len(checks) > 1
    await bench.assert_paid(1)


async def test_an_envelope_that_a_stranger_fee_bumps_is_still_ours(bench):
    stellar = bench.world.stellar
    inner = sdk.TransactionEnvelope.from_xdr(await bench.leave_in_flight(), stellar.passphrase)
    landed = await stellar.post(stellar.bump(await stellar.account(), inner, 10_000))
    assert (await bench.move()).transaction == landed.body["hash"] != inner.hash_hex()
    await bench.assert_paid(1)


async def test_a_cancelled_envelope_can_never_land(bench):
    envelope = await bench.leave_in_flight()
    assert await bench.cancel() is None
    assert await bench.world.stellar.offer(envelope) == "txBAD_SEQ"
    with pytest.raises(MovementFailed, match="cancelled"):
        await bench.move()
    await bench.assert_paid(0)


async def test_a_cancellation_that_loses_the_race_books_the_payment(bench):
    envelope = await bench.leave_in_flight()
    bench.world.sandbox.pause()
    assert await bench.world.stellar.offer(envelope) == "PENDING"
    cancelling = bench.world.start(bench.cancel())
    await until(lambda: bench.world.sql("select 1 from envelopes where not pays"))
    bench.world.sandbox.resume()
    assert (await cancelling).transaction == (await bench.world.sent())[0]["transaction_hash"]
    await bench.assert_paid(1)


async def test_a_payment_made_by_hand_meanwhile_is_adopted_and_ours_is_stopped(bench):
    world, envelope = bench.world, await bench.leave_in_flight()
    payment = sdk.Payment(world.escrow, world.stellar.usdc, "7")
    by_hand = await world.stellar.send(
        world.treasury_key, payment, prepare=lambda each: each.add_hash_memo("ab" * 32)
    )
    assert (await bench.move()).transaction == by_hand["hash"]
    assert await world.stellar.offer(envelope) == "txBAD_SEQ"
    await bench.assert_paid(1)


async def test_another_movement_under_a_used_tag_is_a_mismatch(bench):
    await bench.move()
    with pytest.raises(Mismatch):
        await bench.move(replace(bench.movement, key="another"))
    await bench.assert_paid(1)


async def test_a_payment_that_lands_and_fails_frees_its_channel_and_books_its_fee(bench):
    nowhere = replace(bench.movement, destination=sdk.Keypair.random().public_key)
    with pytest.raises(MovementFailed, match="PAYMENT_NO_DESTINATION"):
        await bench.move(nowhere)
    await bench.assert_paid(0)


async def test_a_channel_that_is_ahead_of_the_journal_means_a_quiet_spell(bench):
    bench.use(envelope_seconds=2)
    channel = channel_keypair(bench.world.app.settings.channel_seed.get_secret_value(), 0)
    for _ in range(7):
        await bench.world.stellar.send(channel, sdk.BumpSequence(0))
    with pytest.raises(NotYet, match="before a restore"):
        await bench.move()
    assert await bench.world.sql("select * from envelopes") == []
    await until(lambda: quiet_is_over(bench.bridge, bench.world))
    await bench.move()
    assert len(await bench.world.sent()) == 1


async def test_a_no_to_signing_again_frees_the_channel_before_it_is_raised(bench):
    bench.use(envelope_seconds=2)

    async def swallow_payments(request, forward):
        cancelling = await bench.world.sql("select 1 from envelopes where not pays")
        return await (forward() if cancelling else bench.swallow(request, forward))

    async def only_once():
        if bench.swallowed:
            raise ConnectionError("the anchor is down")

    bench.horizon.intercept = swallow_payments
    with pytest.raises(ConnectionError):
        await bench.move(before_signing=only_once)
    await bench.assert_paid(0)
    await bench.move()
    await bench.assert_paid(1)


async def test_a_duplicate_is_reported_however_often_it_is_asked(bench):
    for _ in range(2):
        payment = sdk.Payment(bench.world.escrow, bench.world.stellar.usdc, "7")
        await bench.world.stellar.send(
            bench.world.treasury_key, payment, prepare=lambda each: each.add_hash_memo("ab" * 32)
        )
    for _ in range(2):
        with pytest.raises(Mismatch, match="a second payment"):
            await bench.move()


async def test_accounts_that_horizon_has_forgotten_as_idle_stop_nothing(bench):
    async def forgetful(request, forward):
        if request.method == "POST" and not bench.swallowed:
            return await bench.swallow(request, forward)
        idle = request.path.endswith((f"{bench.world.escrow}/payments", "/transactions"))
        if idle and not await bench.world.sent():
            return problem(404, "not_found")
        reply = await forward()
        reply.body = reply.body.replace(b'"history_elder_ledger":', b'"history_elder_ledger":100000')
        return reply

    bench.horizon.intercept = forgetful
    await bench.move()
    await bench.assert_paid(1)


async def test_a_rate_limit_is_obeyed(bench):
    bench.horizon.intercept = lambda *_: asyncio.sleep(
        0, web.Response(status=429, headers={"Retry-After": "17"})
    )
    with pytest.raises(NotYet, match="limiting our rate") as waiting:
        await bench.move()
    assert (waiting.value.seconds, len(bench.horizon.requests)) == (17, 1)


async def test_rate_limits_that_name_no_time_are_met_with_longer_and_longer_silence(bench):
    bench.horizon.intercept = lambda *_: asyncio.sleep(0, web.Response(status=429))
    pauses = []
    for _ in range(2):
        await asyncio.sleep(sum(pauses) * 1.1)
        with pytest.raises(NotYet) as waiting:
            await bench.move()
        pauses.append(waiting.value.seconds)
    with pytest.raises(NotYet, match="limiting our rate"):
        await bench.move()
    assert (pauses, len(bench.horizon.requests)) == ([1, 2], 2)


async def test_try_again_later_is_tried_again(bench):
    async def busy_at_first(request, forward):
        if request.method == "POST" and len(bench.swallowed) < 3:
            await bench.swallow(request, forward)
            return web.json_response({"tx_status": "TRY_AGAIN_LATER"}, status=503)
        return await forward()

    bench.horizon.intercept = busy_at_first
    await bench.move()
    assert len(set(bench.swallowed)) == 1
    await bench.assert_paid(1)


async def test_a_missing_trustline_fails_the_payment_for_good(bench):
    untrusting = replace(bench.movement, destination=(await bench.world.stellar.account()).public_key)
    with pytest.raises(MovementFailed, match="PAYMENT_NO_TRUST"):
        await bench.move(untrusting)
    await bench.assert_paid(0)


async def test_a_fee_surge_is_outbid_up_to_the_cap_and_waited_out_above_it(bench, monkeypatch):
    monkeypatch.setattr(attempt, "_PATIENCE_SECONDS", 0)
    stellar, sandbox = bench.world.stellar, bench.world.sandbox
    crowd = await stellar.accounts(11)
    sandbox.pause()

    async def full_ledger():
        for each in crowd:
            await stellar.offer(await stellar.build(each, *[sdk.BumpSequence(0)] * 100, fee=500))
        await sandbox.close_ledger()

    bench.use(envelope_seconds=2)
    await full_ledger()
    with pytest.raises(NotYet, match="fee of 500 stroops to fall to our cap of 100"):
        await bench.move()
    await full_ledger()
    assert await bench.world.sent() == []

    bench.use(envelope_seconds=2, max_fee=900)
    monkeypatch.setattr(attempt, "_PATIENCE_SECONDS", 60)
    moving = bench.world.start(bench.move())
    while not moving.done():
        await full_ledger()
    await moving
    (sent,) = await bench.world.sent()
    assert (sent["transaction"]["max_fee"], sent["transaction"]["fee_charged"]) == ("900", "500")
    await bench.assert_paid(1)
