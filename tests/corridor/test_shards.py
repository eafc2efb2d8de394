import asyncio

import pytest
from sqlalchemy.exc import IntegrityError

from corridor.customers import create_customer, get_customer, list_customers
from corridor.errors import Conflict
from corridor.payouts.views import list_payouts
from corridor.shards import ShardDown


async def test_a_payout_stays_on_its_customers_shard_and_lists_are_merged(sharded):
    made = [await sharded.create(customer=name) for name in ("acme", "globex", "globex", "acme")]
    assert {(await sharded.finish(each))["outcome"] for each in made} == {"delivered"}
    for shard, name in enumerate(["acme", "globex"]):
        assert await sharded.sql("select customer, count(*) from payouts group by 1", shard) == [(name, 2)]
    first = await list_payouts(sharded.app, limit=3)
    rest = await list_payouts(sharded.app, limit=3, cursor=first.next_cursor)
    assert ([each["id"] for each in first.data + rest.data], rest.next_cursor) == (made[::-1], None)


async def test_a_name_is_given_once_however_many_shards_are_asked_for_it(sharded):
    tries = (create_customer(sharded.app, "initech", shard=each % 2) for each in range(6))
    results = await asyncio.gather(*tries, return_exceptions=True)
    assert sum(not isinstance(each, Conflict) for each in results) == 1
    assert [each["name"] for each in (await list_customers(sharded.app)).data] == [
        "acme",
        "globex",
        "initech",
    ]


async def test_a_creation_that_broke_off_after_claiming_its_name_is_finished_where_it_began(sharded):
    await sharded.sql("alter table customers add constraint breaks_off check (name <> 'initech')", shard=1)
    with pytest.raises(IntegrityError):
        await create_customer(sharded.app, "initech", shard=1)
    await sharded.sql("alter table customers drop constraint breaks_off", shard=1)

    with pytest.raises(Conflict, match="belongs to shard 1"):
        await create_customer(sharded.app, "initech", shard=0)
    await create_customer(sharded.app, "initech")
    assert (await sharded.app.shards.of_customer("initech")).shard == 1


@pytest.mark.parametrize(("down", "stopped", "served"), [(0, "acme", "globex"), (1, "globex", "acme")])
async def test_a_shard_that_is_down_stops_only_its_own_customers(sharded, down, stopped, served):
    async with sharded.shard_down(down):
        await sharded.reopen()
        assert (await sharded.pay(customer=served))["outcome"] == "delivered"
        with pytest.raises(ShardDown, match=f"shard {down} cannot be reached"):
            await get_customer(sharded.app, stopped)
        page = await list_payouts(sharded.app)
        assert (len(page.data), page.unreachable_shards) == (1, [down])
    assert (await sharded.pay(customer=stopped))["outcome"] == "delivered"
