"""A crash just before, and just after, what the treasury sends."""

import pytest

from bridge.horizon import Horizon
from corridor.saga.lease import Lease
from corridor.transfers.settling import Settle
from corridor.treasury.actions import Withdraw
from corridor.treasury.upkeep import SetChannels
from ledger import XLM, Kind
from tests.corridor.payouts.test_crashes import Crasher
from tests.corridor.transfers.test_clearing import breaks, nets, treasuries
from tests.corridor.transfers.test_saga import finish, start
from tests.waiting import until

SUBMIT = (Horizon, "submit")


async def test_a_move_is_paid_once(world, monkeypatch):
    wallet, moves = await world.stellar.holder(), 0
    for after in (False, True):
        with monkeypatch.context() as patch:
            crasher, point, crashed = Crasher(patch, [SUBMIT, (Lease, "commit")], after), 0, True
            while crashed:
                point, moves = point + 1, moves + 1
                withdrawal = Withdraw(customer="acme", amount="1", to=wallet.public_key, key=str(moves))
                crashed = await crasher.drive(world, (await world.decide(withdrawal))["id"], point)
                assert (await world.move(withdrawal))["status"] == "completed"
        assert crasher.passed == {"submit", "commit"}
    assert (len(await world.sent()), await world.funds()) == (moves, (f"{5000 - moves:.7f}", "0.0000000"))
    await world.assert_books_are_true()


async def test_a_settlement_is_paid_once(sharded, monkeypatch):
    for after, held in ((False, ["4900", "5100"]), (True, ["4800", "5200"])):
        await finish(sharded, await start(sharded, "100"))
        (move,) = (await sharded.decide(Settle()))["moves"]
        with monkeypatch.context() as patch:
            assert await Crasher(patch, [SUBMIT], after).drive(sharded, move["id"], 1)
        if after:  # The payee books it while the payer's saga knows nothing of it.
            await until(lambda: treasuries(sharded), held.__eq__)
        assert ((await sharded.decide(Settle()))["moves"], await breaks(sharded)) == ([], [])
        assert await sharded.run(move["id"]) == "completed"
        assert (await breaks(sharded), await nets(sharded)) == ([], ["0", "0"])
        assert await treasuries(sharded) == held


class Crash(Exception):
    pass


async def test_channels_are_created_and_merged_once_and_only_then_logged_as_done(world, monkeypatch):
    submit = Horizon.submit

    async def before(*_):
        raise Crash

    async def after(horizon, envelope):
        await submit(horizon, envelope)
        await world.stellar.close_ledgers()
        raise Crash

    for count, numbers in ((4, [0, 1, 2, 3]), (1, [0])):
        for crash in (before, after):
            with monkeypatch.context() as patch, pytest.raises(Crash):
                patch.setattr(Horizon, "submit", crash)
                await world.decide(SetChannels(count=count))
        channels = (await world.decide(SetChannels(count=count)))["channels"]
        assert [each["number"] for each in channels] == numbers
        await world.assert_books_are_true()
    assert await world.booked(Kind.SUSPENSE, asset=XLM) == "0.0000000"
    stages = await world.sql("select details ->> 'stage' from audit_log order by id")
    assert stages == [("begun",), ("begun",), ("begun",), ("done",)] * 2
