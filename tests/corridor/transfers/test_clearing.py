import asyncio
from contextlib import asynccontextmanager

import pytest
import stellar_sdk as sdk
from pydantic import SecretStr

from bridge.addresses import join_address
from corridor.errors import Conflict, CorridorError
from corridor.identities import source_id
from corridor.reconciling.shards import reconcile_all
from corridor.screening.actions import Freeze
from corridor.testnet import fund_customer
from corridor.transfers.mending import Recredit
from corridor.transfers.settling import Settle, _reference, list_shards, settle_if_short
from corridor.treasury.actions import CancelMove, Withdraw
from ledger import InsufficientFunds, Kind
from tests.corridor.transfers.test_saga import available, finish, start
from tests.waiting import until


async def nets(world):
    return [each["net"].partition(".")[0] for each in await list_shards(world.app)]


async def treasuries(world):
    accounts = (each.rails.bridge.treasury for each in world.app.shards.all)
    return [(await world.stellar.balance(each, "USDC")).partition(".")[0] for each in accounts]


async def breaks(world):
    for shard in world.app.shards.all:
        await shard.rails.bridge.follower.catch_up()
    report = await reconcile_all(world.app)
    assert report["unreadable"] == []
    return report["breaks"]


@asynccontextmanager
async def backup_of_shard(world, new_database, number):
    database = world.app.shards.all[number].database
    async with world.shard_down(number):
        await database.dispose()
        backup = world.cleanup.enter_context(new_database(template=database.url.database))
    shards, url = world.app.settings.shards, SecretStr(backup)
    yield
    await world.reopen(
        **{"shards": {1: shards[1].model_copy(update={"database_url": url})}}
        if number
        else {"database_url": url}
    )


async def test_the_net_is_settled_by_command_once(sharded):
    await finish(sharded, await start(sharded, "300"))
    await finish(sharded, await start(sharded, "100", "globex", "acme"))
    assert (await nets(sharded), await breaks(sharded)) == (["-200", "200"], [])
    results = await asyncio.gather(*(sharded.decide(Settle()) for _ in range(3)))
    (move,) = (move for each in results for move in each["moves"])
    assert await breaks(sharded) == []
    await sharded.run(move["id"])
    assert (await sharded.decide(Settle()))["moves"] == []
    assert (await nets(sharded), await treasuries(sharded)) == (["0", "0"], ["4800", "5200"])
    await sharded.reopen(reconcile_in_flight_seconds=1e-6)
    assert (await breaks(sharded), await sharded.booked(Kind.CAPITAL, shard=1)) == ([], "0.0000000")


async def test_a_shard_that_runs_short_is_paid_what_it_is_owed(sharded):
    await finish(sharded, await start(sharded, "3000"))
    await settle_if_short(sharded.app)
    assert await sharded.sql("select count(*) from settlements") == [(0,)]
    payout_id = await sharded.create(customer="globex", amount="7000")
    await sharded.work()
    assert (await sharded.payout(payout_id))["outcome"] == "delivered"
    assert (await treasuries(sharded), await breaks(sharded)) == (["2000", "1000"], [])


async def test_transfers_under_way_are_no_breaks(sharded):
    async def keep_transferring():
        while True:
            started = [await start(sharded, "1") for _ in range(5)]
            await asyncio.gather(*(finish(sharded, each) for each in started))

    transferring = sharded.start(keep_transferring())
    assert [await breaks(sharded) for _ in range(4)] == [[]] * 4
    assert not transferring.done()


async def test_a_credit_that_a_restore_lost_is_found_and_put_back(sharded, new_database):
    async with backup_of_shard(sharded, new_database, 1):
        lost = await finish(sharded, await start(sharded))
    (found,) = await breaks(sharded)
    assert (found["kind"], f"transfer recredit {lost['id']}" in found["action"]) == ("clearing_differs", True)
    for _ in range(2):
        await sharded.decide(Recredit(transfer=lost["id"]))
    assert (await breaks(sharded), await available(sharded)) == ([], ["4900.0000000", "5100.0000000"])


async def test_a_debit_and_a_settlement_that_a_restore_lost_are_made_good(sharded, new_database):
    await sharded.reopen(envelope_seconds=3)
    async with backup_of_shard(sharded, new_database, 0):
        lost = await finish(sharded, await start(sharded, key="k"))
        # Its number is missing on the network, and must not hide the next one's payment.
        await sharded.move(CancelMove(move=(await sharded.decide(Settle()))["moves"][0]["id"]))
        await sharded.run((await sharded.decide(Settle()))["moves"][0]["id"])
    await sharded.app.rails.bridge.follower.catch_up()
    await settle_if_short(sharded.app)
    await sharded.work()
    (found,) = await until(lambda: breaks(sharded), lambda found: len(found) == 1)
    assert f"has credited transfer {lost['id']}" in found["cause"]
    await sharded.decide(Freeze(customer="acme"))
    assert (await finish(sharded, await start(sharded, key="k")))["state"] == "COMPLETED"
    assert (await breaks(sharded), await available(sharded)) == ([], ["4900.0000000", "5100.0000000"])
    assert (await nets(sharded), await treasuries(sharded)) == (["0", "0"], ["4900", "5100"])


async def test_a_replay_that_was_credited_waits_for_its_funds_and_is_never_aborted(sharded, new_database):
    async with backup_of_shard(sharded, new_database, 0):
        await fund_customer(sharded.app, "acme", "3000")
        await finish(sharded, await start(sharded, "7000", key="k"))
    replayed = await start(sharded, "7000", key="k")
    async with sharded.shard_down(1):
        assert "shard 1 cannot be reached" in (await finish(sharded, replayed, wait=False))["waiting_for"]
    await sharded.app.engine.signal(replayed)
    assert "credited before a restore" in (await finish(sharded, replayed, wait=False))["waiting_for"]
    await sharded.app.rails.bridge.follower.catch_up()
    await sharded.app.engine.signal(replayed)
    assert (await finish(sharded, replayed))["state"] == "COMPLETED"
    assert await available(sharded) == ["1000.0000000", "12000.0000000"]


async def test_a_lost_debit_whose_key_was_used_for_another_transfer_is_put_back(sharded, new_database):
    await sharded.customer("initech")
    async with backup_of_shard(sharded, new_database, 0):
        for key, amount in (("a", "1000"), ("b", "200")):
            await finish(sharded, await start(sharded, amount, key=key))
    # The first meets the forgotten credit, and must not complete on it. The second goes to another shard.
    reused = [await start(sharded, "1", key="a"), await start(sharded, "4500", "acme", "initech", key="b")]
    assert [(await finish(sharded, each))["state"] for each in reused] == ["COMPENSATED", "COMPLETED"]
    found = {each["amount"]: each["action"] for each in await breaks(sharded)}
    assert f"transfer recredit {reused[0]}" in found["1000.0000000"]

    with pytest.raises(InsufficientFunds):
        await sharded.decide(Recredit(transfer=reused[0]))
    await finish(sharded, await start(sharded, "4500", "initech", "acme"))
    for each in reused * 2:
        await sharded.decide(Recredit(transfer=each))
    assert (await breaks(sharded), await available(sharded)) == ([], ["3800.0000000", "6200.0000000"])
    assert await sharded.sql("select subject from audit_log order by id") == [(each,) for each in reused]
    with pytest.raises(Conflict, match="ABORTED, so it has no credit or debit"):
        await sharded.decide(Recredit(transfer=(await finish(sharded, await start(sharded, "9999")))["id"]))


async def test_only_a_settlement_pays_another_shards_treasury(sharded):
    other = sharded.app.shards.all[1].rails.bridge.treasury
    with pytest.raises(CorridorError, match="one of our own accounts"):
        await sharded.decide(Withdraw(customer="acme", amount="1", to=other, key="k"))


async def test_a_stranger_who_copies_a_forgotten_settlements_id_is_not_taken_for_it(sharded, new_database):
    await sharded.reopen(envelope_seconds=3)
    await finish(sharded, await start(sharded, "100"))
    stranger, bridge = await sharded.stellar.holder(), sharded.app.rails.bridge
    source = join_address(stranger.public_key, source_id(_reference(sharded.app, 1)))
    company = join_address(bridge.treasury, bridge.bookkeeper.company_id)
    async with backup_of_shard(sharded, new_database, 0):
        await sharded.run((await sharded.decide(Settle()))["moves"][0]["id"])
        await sharded.stellar.send(stranger, sdk.Payment(company, sharded.stellar.usdc, "1", source))
    await sharded.app.rails.bridge.follower.catch_up()
    await settle_if_short(sharded.app)
    adopted = "select to_shard, input -> 'amount' from settlements join sagas on id = saga_id"
    assert await sharded.sql(adopted) == [(1, 1_000_000_000)]
