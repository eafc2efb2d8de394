import pytest

from corridor.errors import CorridorError
from corridor.operators.pausing import Pause, Resume
from corridor.payouts.cancelling import cancel_payout
from corridor.treasury.actions import Withdraw
from corridor.treasury.views import get_move


async def test_a_paused_route_holds_its_own_payouts_only_and_takes_no_more(world):
    held, cancelled = await world.create(key="before"), await world.create()
    await world.decide(Pause(route="mxn"))
    with pytest.raises(CorridorError, match="the route mxn is paused"):
        await world.create()
    assert await world.create(key="before") == held
    other = await world.create("ngn")
    await world.work()
    assert (await world.payout(held))["waiting_for"] == "a person to resume the route mxn"
    assert ((await world.payout(other))["status"], len(await world.sent())) == ("completed", 1)
    assert (await cancel_payout(world.app, cancelled))["outcome"] == "cancelled"

    for action, cause in [(Resume(), "what is paused: mxn"), (Pause(route="mxm"), "no route 'mxm'")]:
        with pytest.raises(CorridorError, match=cause):
            await world.decide(action)
    await world.decide(Resume(route="mxn"))
    await world.work()
    assert (await world.payout(held))["status"] == "completed"


async def test_pausing_everything_stops_every_payment_but_not_what_is_funded(world):
    await world.reopen({"deadline_seconds": 1})
    funded = await world.create(name="Test Silent")
    await world.app.engine.run(funded, wait=False)
    to = (await world.stellar.holder()).public_key
    await world.decide(Pause())
    move = await world.decide(Withdraw(customer="acme", amount="1", to=to, key="k"))
    await world.create("ngn")
    await world.work()
    assert (await get_move(world.app, move["id"]))["waiting_for"] == "a person to resume all sending"
    assert ((await world.payout(funded))["status"], len(await world.sent())) == ("manual_review", 1)
    await world.decide(Resume())
    await world.work()
    assert len(await world.sent()) == 3
