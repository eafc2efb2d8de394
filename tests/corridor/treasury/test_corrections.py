"""A payment is corrected on the shard that has it."""

import pytest

from corridor.errors import CorridorError
from corridor.reconciling.job import reconcile
from corridor.reconciling.resolving import ResolveBreak
from corridor.shards import ShardDown
from corridor.treasury.actions import Return, TopUp
from corridor.treasury.corrections import Assign, BookOutside
from ledger import Kind
from tests.world import cli

WHY = ("--reason", "a test", "--json")


async def test_a_payment_is_assigned_only_on_its_shard_and_to_a_customer_of_that(sharded):
    wallet, second = await sharded.stellar.holder(), sharded.app.shards.all[1]
    first_stray = await sharded.deposit(wallet, "3")
    (found,) = (await reconcile(sharded.app))["breaks"]
    for action in (
        Assign(payment=first_stray, customer="globex"),
        ResolveBreak(id=found["id"], customer="globex"),
    ):
        with pytest.raises(CorridorError, match="assign it to a customer of shard 0 and transfer it"):
            await sharded.decide(action)
    assert await sharded.booked(Kind.SUSPENSE) == "3.0000000"

    stray = await sharded.deposit(wallet, "4", to=second.rails.bridge.treasury)
    with pytest.raises(CorridorError, match="of shard 0: give its --shard"):
        await sharded.decide(Assign(payment=stray, customer="globex"))
    async with sharded.shard_down(0):
        for action in (
            Assign(payment=stray, account="capital"),
            BookOutside(payment=stray),
            Return(payment=stray),
        ):
            with pytest.raises(ShardDown):
                await sharded.decide(action)
    assigned = await cli("treasury", "assign", stray, "--customer", "globex", "--shard", "1", *WHY)
    assert (assigned.json["booked_as"], (await sharded.funds("globex"))[0]) == ("assigned", "5004.0000000")


async def test_the_command_books_a_payment_that_was_made_by_hand(world):
    await world.move(TopUp(amount="7", key="capital to bear it"))
    by_hand = await world.deposit(world.treasury_key, "7", to=(await world.stellar.holder()).public_key)
    assert (await cli("treasury", "book", by_hand, *WHY)).json["account"] == "losses"
    await world.assert_books_are_true()
