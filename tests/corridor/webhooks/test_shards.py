import pytest
from sqlalchemy.exc import OperationalError

from corridor.webhooks.actions import DeleteEndpoint, Redeliver, RotateSecret
from corridor.webhooks.delivering import deliver_those_due
from corridor.webhooks.endpoints import list_endpoints
from corridor.webhooks.feed import Wanted, follow_events, get_event, publish
from tests.waiting import until


@pytest.fixture
def second_url(new_database):
    with new_database() as url:
        yield url


async def test_a_shard_that_was_away_makes_up_for_it(second_url, hooks):
    app = await hooks.reopen(shards={1: {"database_url": second_url}})
    second = app.shards.all[1]
    doomed = await hooks.endpoint("/doomed")
    await hooks.emit("transfer.completed", shard=1)

    async def fail(_):
        raise OperationalError("", {}, OSError())

    async def away():
        await fail(None)

    second.check_database = away
    with pytest.raises(Exception, match="shard 1 cannot be reached"):
        await app.shards.ask(second, fail)
    await publish(second)
    await hooks.decide(DeleteEndpoint(id=doomed["id"]))
    endpoint = await hooks.endpoint()
    await hooks.emit(shard=1)
    await publish(second)  # As its own worker would, which has not heard of the endpoint.
    secret = (await hooks.decide(RotateSecret(id=endpoint["id"], overlap_seconds=0)))["secret"]
    await hooks.emit("payout.refused")
    page = await follow_events(app, Wanted(), limit=10)
    assert ([each["type"] for each in page.data], page.unreachable_shards) == (["payout.refused"], [1])

    del second.check_database
    page = await until(
        lambda: follow_events(app, Wanted(), limit=10, cursor=page.resume_cursor), lambda later: later.data
    )
    assert [each["type"] for each in page.data] == ["transfer.completed", "payout.delivered"]
    assert await get_event(app, page.data[0]["id"]) == page.data[0]
    assert [each["id"] for each in await list_endpoints(app)] == [endpoint["id"]]
    for shard in app.shards.all:
        await deliver_those_due(shard)
    assert [each["type"] for each in hooks.receiver.got(secret=secret)] == [
        "payout.refused",
        "payout.delivered",
    ]
    assert hooks.receiver.got("/doomed") == []
    _, older = await hooks.log(endpoint, "delivered")
    assert (await hooks.decide(Redeliver(delivery=older["id"])))["type"] == "payout.delivered"
