import asyncio
from collections import Counter

from tests.world import cli


async def create_some(world):
    """Payouts that end in each of the ways that need no person."""
    wanted = [("mxn", "Rosalind Quenneville"), ("ngn", "Rosalind Quenneville"), ("ngn", "Test Refuse")]
    return await asyncio.gather(*(world.create(route, "100", name) for route, name in wanted))


async def assert_ended_well(world, ids):
    outcomes = Counter([(await world.payout(each))["outcome"] for each in ids])
    assert outcomes == {"delivered": 2, "refused": 1}
    assert (len(world.deliveries("mxn")), len(world.deliveries("ngn"))) == (1, 1)
    assert (await cli("reconcile", "--full", "--json")).json["breaks"] == []
    await world.assert_books_are_true()
