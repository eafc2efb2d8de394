import asyncio

import pytest
import stellar_sdk as sdk

from bridge import HistoryBroken, Unavailable
from corridor.customers import deposit_instructions, get_customer
from ledger import XLM, Kind
from tests.proxy import problem


async def deposit(world, payer, amount, *, to_id=None, memo=None, asset=None):
    payment = sdk.Payment(sdk.MuxedAccount(world.treasury, to_id), asset or world.stellar.usdc, amount)
    await world.stellar.send(payer, payment, prepare=lambda builder: builder.add_memo(memo or sdk.NoneMemo()))


async def test_a_deposit_is_credited_once_however_many_follow(world):
    payer = await world.stellar.holder()
    told = await deposit_instructions(world.app, await world.customer("other"))
    await world.stellar.send(payer, sdk.Payment(told["address"], world.stellar.usdc, "1"))
    for _ in range(2):  # Two equal deposits are two deposits.
        await deposit(world, payer, "10", memo=sdk.IdMemo(int(told["memo"])))
    followers = []
    for _ in range(3):
        await world.reopen()
        followers.append(world.app.rails.bridge.follower)
    await asyncio.gather(*(each.catch_up() for each in followers))
    await world.sql("update stellar_feeds set cursor = (select min(operation) - 1 from stellar_payments)")
    await followers[0].catch_up()
    assert await world.funds("other") == ("21.0000000", "0.0000000")
    await world.assert_books_are_true()


async def test_money_without_one_clear_owner_goes_to_suspense(world):
    payer = await world.stellar.holder()
    acme, other = (
        (await get_customer(world.app, "acme")).deposit_id,
        (await world.customer("other")).deposit_id,
    )
    await deposit(world, payer, "1")
    await deposit(world, payer, "2", to_id=2**64 - 1)
    await deposit(world, payer, "4", memo=sdk.TextMemo(b"\0\xff"))
    await deposit(world, payer, "8", to_id=acme, memo=sdk.IdMemo(other))
    await deposit(
        world, payer, "16", to_id=2**62 + 5, memo=sdk.IdMemo(acme)
    )  # A payout's id, and a deposit's.
    await deposit(world, payer, "32", to_id=acme, asset=sdk.Asset.native())
    await world.assert_books_are_true()
    assert (await world.booked(Kind.SUSPENSE), await world.booked(Kind.SUSPENSE, asset=XLM)) == (
        "31.0000000",
        "32.0000000",
    )
    assert (await world.funds(), await world.funds("other")) == (
        ("5000.0000000", "0.0000000"),
        ("0.0000000", "0.0000000"),
    )


async def test_a_look_alike_asset_and_a_failed_payment_are_never_credited(world):
    forger, acme = await world.stellar.holder("5"), (await get_customer(world.app, "acme")).deposit_id
    too_much = sdk.Payment(sdk.MuxedAccount(world.treasury, acme), world.stellar.usdc, "6")
    await world.stellar.failure(await world.stellar.build(forger, too_much))
    look_alike = sdk.Asset("USDC", forger.public_key)
    await world.stellar.send(world.treasury_key, sdk.ChangeTrust(look_alike))
    await deposit(world, forger, "1000", to_id=acme, asset=look_alike)
    await world.app.rails.bridge.follower.catch_up()
    assert await world.funds() == ("5000.0000000", "0.0000000")
    assert await world.sql("select count(distinct asset) from ledger_accounts") == [(2,)]
    last_two = "select successful, claim from stellar_payments order by operation desc limit 2"
    assert await world.sql(last_two) == [(True, "foreign"), (False, None)]


async def test_a_reset_network_stops_the_follower(world):
    await world.sql("update stellar_history set ledger_hash = 'of another history'")
    with pytest.raises(HistoryBroken, match="the network was reset"):
        await world.app.rails.bridge.follower.catch_up()
    await world.sql("update stellar_history set ledger = 10000000, closed_at = now() + interval '1 h'")
    with pytest.raises(Unavailable, match="is behind ledger 10000000"):
        await world.app.rails.bridge.follower.catch_up()


async def test_a_gap_in_retention_stops_all_sending(world):
    horizon = await world.proxy_horizon()

    async def pruned(request, forward):
        if request.path.startswith("/ledgers/"):
            return problem(410, "before_history")
        reply = await forward()
        reply.body = reply.body.replace(b'"history_elder_ledger":', b'"history_elder_ledger":100000')
        return reply

    horizon.intercept = pruned
    await world.stellar.close_ledgers(2)
    payout_id = await world.create("ngn")
    await world.app.engine.run(payout_id, wait=False)
    assert "no longer keeps history" in (await world.payout(payout_id))["waiting_for"]
    assert await world.sent() == []


async def test_an_account_that_is_merged_into_the_treasury_is_booked_to_the_stroop(world):
    await world.stellar.send(
        await world.stellar.account(), sdk.BumpSequence(0), sdk.AccountMerge(world.treasury)
    )
    await world.assert_books_are_true()
    assert await world.booked(Kind.SUSPENSE, asset=XLM) == "9999.9999800"
