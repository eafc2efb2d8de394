import asyncio
from dataclasses import replace

import pytest
import stellar_sdk as sdk

from corridor.errors import CorridorError
from corridor.operators.pausing import Pause
from corridor.treasury.actions import CancelMove, Return, Sweep, TopUp, Withdraw, WithdrawFees
from corridor.treasury.corrections import Assign, BookOutside
from corridor.treasury.views import get_move, list_moves, show_treasury
from ledger import XLM, InsufficientFunds, InvalidAmount, Kind

ZERO = "0.0000000"


@pytest.fixture
async def wallet(world):
    return await world.stellar.holder("100")


async def test_a_withdrawal_is_paid_once_for_its_key(world, wallet):
    withdrawal = Withdraw(
        customer="acme", amount="20.5", to=wallet.public_key, key="k", memo="00123", memo_type="text"
    )
    moves = await asyncio.gather(*(world.move(withdrawal) for _ in range(3)))
    assert {(each["id"], each["status"]) for each in moves} == {(moves[0]["id"], "completed")}
    (sent,) = await world.sent()
    assert (sent["transaction"]["memo_type"], sent["transaction"]["memo"]) == ("text", "00123")
    assert (await world.funds(), await world.stellar.balance(wallet, "USDC")) == (
        ("4979.5000000", ZERO),
        "120.5000000",
    )
    with pytest.raises(CorridorError, match="already used for a different move"):
        await world.decide(replace(withdrawal, amount="21"))
    assert await world.sql("select count(*) from audit_log") == [(1,)]
    await world.assert_books_are_true()


async def test_a_withdrawal_that_would_go_wrong_is_refused_before_anything_is_held(world, wallet):
    exchange, bare, full = await asyncio.gather(
        world.stellar.holder(), world.stellar.account(), world.stellar.holder("5")
    )
    await world.stellar.send(exchange, sdk.ManageData("config.memo_required", "1"))
    await world.stellar.send(full, sdk.ChangeTrust(world.stellar.usdc, "5.5"))
    good = Withdraw(customer="acme", amount="1", to=wallet.public_key, key="k")
    for change, cause in [
        ({"to": exchange.public_key}, "requires a memo"),
        ({"to": bare.public_key}, "no trustline for USDC"),
        ({"to": full.public_key}, "is full"),
        ({"to": sdk.Keypair.random().public_key}, "does not exist"),
        ({"to": wallet.secret}, "^the destination is not a Stellar address: [a-zA-Z ,]+$"),
        ({"to": world.escrow}, "our own accounts"),
        ({"memo": "7"}, "both its value and its type"),
        ({"memo": "\u00e9" * 15, "memo_type": "text"}, "up to 28 bytes"),
        ({"memo": str(2**64), "memo_type": "id"}, "below 2"),
        ({"amount": "0"}, "above zero"),
        ({"amount": "1,5"}, "not a plain"),
        ({"amount": "5001"}, "insufficient funds"),
        ({"customer": "nobody"}, "no customer"),
    ]:
        with pytest.raises((CorridorError, InvalidAmount, InsufficientFunds), match=cause):
            await world.decide(replace(good, **change))
    assert await list_moves(world.app) == []
    muxed = sdk.MuxedAccount(exchange.public_key, 7).universal_account_id
    for change in ({"to": muxed}, {"to": exchange.public_key, "memo": "7", "memo_type": "id", "key": "2"}):
        assert (await world.move(replace(good, **change)))["status"] == "completed"


async def test_a_destination_that_changes_meanwhile_gets_nothing_and_the_hold_is_released(world, wallet):
    move = await world.decide(Withdraw(customer="acme", amount="1", to=wallet.public_key, key="k"))
    assert await world.funds() == ("4999.0000000", "1.0000000")
    await world.stellar.send(wallet, sdk.ManageData("config.memo_required", "1"))
    assert await world.app.engine.run(move["id"]) == "compensated"
    assert "requires a memo" in (await get_move(world.app, move["id"]))["reason"]
    assert (await world.funds(), await world.sent()) == (("5000.0000000", ZERO), [])


async def test_only_earned_fees_that_losses_have_left_can_be_withdrawn(world, wallet):
    await world.reopen({"fee": 10 * 10**7})
    await world.pay()
    tries = [world.move(WithdrawFees(amount="6", to=wallet.public_key, key=key)) for key in "ab"]
    results = await asyncio.gather(*tries, return_exceptions=True)
    assert [str(each) for each in results if isinstance(each, Exception)] == [
        "only 4.0000000 USDC can be taken from fees"
    ]
    await world.resolve((await world.pay(amount="3", name="Test Fail"))["id"], "write_off")
    with pytest.raises(CorridorError, match=r"only 1\.0000000 USDC"):
        await world.decide(WithdrawFees(amount="2", to=wallet.public_key, key="c"))
    assert (await world.booked(Kind.FEES), await world.booked(Kind.OUTGOING)) == ("4.0000000", ZERO)
    await world.assert_books_are_true()


async def test_a_sweep_leaves_what_payouts_under_way_have_in_escrow(world, wallet):
    await world.pay("ngn")
    await world.pay("ngn", "30", "Test Fail")
    with pytest.raises(CorridorError, match=r"only 100\.0000000 USDC"):
        await world.decide(Sweep(amount="101", to=wallet.public_key, key="k"))
    assert (await world.move(Sweep(amount="100", to=wallet.public_key, key="k")))["status"] == "completed"
    assert (await world.booked(Kind.ESCROW), await world.booked(Kind.BRIDGE_PAYABLE)) == ("30.0000000", ZERO)
    await world.assert_books_are_true()


async def test_the_company_tops_up_by_command_or_from_any_wallet(world, wallet):
    for _ in range(2):
        assert (await world.move(TopUp(amount="40", key="k")))["status"] == "completed"
    await world.move(TopUp(amount="3", asset="XLM", escrow=True, key="xlm"))
    await world.deposit(wallet, "2", to=(await show_treasury(world.app))["top_up_to"])
    await world.assert_books_are_true()
    assert (await world.booked(Kind.CAPITAL), await world.booked(Kind.SUSPENSE, asset=XLM)) == (
        "42.0000000",
        ZERO,
    )

    await world.reopen(top_up_secret=type(world.app.settings.hash_key)(wallet.secret))
    assert "PAYMENT_UNDERFUNDED" in (await world.move(TopUp(amount="99", key="short")))["reason"]
    await world.reopen(top_up_secret=None, test_issuer_secret=None)
    with pytest.raises(CorridorError, match="from any wallet"):
        await world.decide(TopUp(amount="1", key="none"))


async def test_a_stray_deposit_is_returned_or_assigned_but_not_both(world, wallet):
    returned, assigned = [await world.deposit(wallet, amount) for amount in ("7", "9")]
    in_xlm = await world.deposit(wallet, "2", to=world.escrow, asset=sdk.Asset.native())
    with pytest.raises(CorridorError, match="cannot hold XLM"):
        await world.decide(Assign(payment=in_xlm, customer="acme"))
    assert len((await show_treasury(world.app))["in_suspense"]) == 3
    for payment in (returned, returned, in_xlm):
        assert (await world.move(Return(payment=payment)))["status"] == "completed"
    await world.decide(Assign(payment=assigned, customer="acme"))
    for payment in (returned, assigned):
        for action in (Return(payment=payment, key="again"), Assign(payment=payment, account="capital")):
            with pytest.raises(CorridorError, match="not in suspense"):
                await world.decide(action)
    assert (await world.funds(), await world.stellar.balance(wallet, "USDC")) == (
        ("5009.0000000", ZERO),
        "91.0000000",
    )
    assert (await show_treasury(world.app))["in_suspense"] == []
    await world.assert_books_are_true()


async def test_a_return_that_fails_goes_back_to_suspense_and_can_be_tried_again(world, wallet):
    stray = await world.deposit(wallet, "7")
    move = await world.decide(Return(payment=stray))
    await world.stellar.send(wallet, sdk.ManageData("config.memo_required", "1"))
    assert (await world.app.engine.run(move["id"]), await world.booked(Kind.SUSPENSE)) == (
        "compensated",
        "7.0000000",
    )
    assert (await world.move(Return(payment=stray, key="2", memo="1", memo_type="id")))[
        "status"
    ] == "completed"
    await world.assert_books_are_true()


async def test_a_treasury_drained_by_hand_makes_payouts_wait_until_it_is_booked_and_topped_up(world, wallet):
    by_hand = await world.deposit(world.treasury_key, "4950", to=wallet.public_key)
    payout_id = await world.create()
    await world.app.engine.run(payout_id, wait=False)
    assert "holds less than the books say" in (await world.payout(payout_id))["waiting_for"]
    assert [each["amount"] for each in (await show_treasury(world.app))["unbooked"]] == ["4950.0000000"]
    await world.decide(BookOutside(payment=by_hand))
    with pytest.raises(CorridorError, match="booked as outside"):
        await world.decide(BookOutside(payment=by_hand))
    await world.move(TopUp(amount="4950", key="k"))
    await world.app.engine.signal(payout_id)
    assert ((await world.finish(payout_id))["status"], await world.booked(Kind.LOSSES)) == (
        "completed",
        "4950.0000000",
    )
    await world.assert_books_are_true()


async def test_a_move_that_waits_can_be_cancelled(world, wallet):
    await world.decide(Pause())
    move = await world.decide(Withdraw(customer="acme", amount="1", to=wallet.public_key, key="k"))
    assert (await world.move(CancelMove(move=move["id"])))["status"] == "compensated"
    assert await world.funds() == ("5000.0000000", ZERO)


async def test_a_deposit_that_came_before_its_asset_was_ours_reaches_suspense(world, wallet):
    assets = world.app.settings.assets
    await world.reopen(assets={})
    early = await world.deposit(wallet, "7")
    await world.app.rails.bridge.follower.catch_up()
    await world.reopen(assets=assets)
    await world.decide(Assign(payment=early, customer="acme"))
    assert await world.funds() == ("5007.0000000", ZERO)
    await world.assert_books_are_true()
