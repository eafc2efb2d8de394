import asyncio
from uuid import uuid4

import pytest
from sqlalchemy.exc import IntegrityError

from corridor.errors import CorridorError
from corridor.screening.actions import Deny, Freeze, SetLimits
from corridor.screening.approvals import Approve, Reject
from corridor.shards import ShardDown
from corridor.transfers.creation import TransferRequest, create_transfer
from corridor.transfers.views import get_transfer
from ledger import Kind, Tombstoned
from tests.api import serve
from tests.world import kinds, statuses

UNTOUCHED = ["5000.0000000"] * 2


async def start(world, amount="100", source="acme", destination="globex", key=None):
    return await create_transfer(world.app, TransferRequest(source, destination, amount, key or uuid4().hex))


async def finish(world, transfer_id, **options):
    await world.run(transfer_id, **options)
    return await get_transfer(world.app, transfer_id)


async def available(world):
    return [(await world.funds(each))[0] for each in ("acme", "globex")]


async def states_seen(world):
    """Has the database note every state that a transfer is given."""
    await world.sql("create table seen (id serial, state text)")
    await world.sql("""
        create function see() returns trigger language plpgsql
        as 'begin insert into seen (state) values (new.state); return null; end'
    """)
    await world.sql(
        "create trigger see after insert or update on transfers for each row execute function see()"
    )

    async def read():
        return [
            state
            for (state,) in await world.sql(
                "with s as (delete from seen returning *) select state from s order by id"
            )
        ]

    return read


async def test_each_way_through_shows_its_states_and_no_other_move_is_allowed(sharded):
    seen = await states_seen(sharded)
    done = await finish(sharded, await start(sharded))
    assert await seen() == ["STARTED", "FRAUD_OK", "DEBIT_PENDING", "DEBITED", "CREDITED", "COMPLETED"]
    assert (done["status"], kinds(done)) == ("completed", ["transfer.debit", "transfer.credit"])
    assert [
        await sharded.booked(Kind.CLEARING, "to-1"),
        await sharded.booked(Kind.CLEARING, "from-0", shard=1),
    ] == [
        "-100.0000000",
        "100.0000000",
    ]
    too_much = await finish(sharded, await start(sharded, "4901"))
    assert (await seen(), "insufficient funds" in too_much["reason"]) == (
        ["STARTED", "FRAUD_OK", "DEBIT_PENDING", "ABORTED"],
        True,
    )
    await sharded.decide(Freeze(customer="globex"))
    refused = await finish(sharded, await start(sharded))
    assert (await seen())[3:] == ["DEBITED", "COMPENSATING", "COMPENSATED"]
    assert (statuses(refused), refused["reason"]) == (
        ["completed", "compensated", "failed"],
        "globex is frozen, and takes no transfer",
    )
    await sharded.decide(Deny(name="Globex"))
    assert ((await finish(sharded, await start(sharded)))["status"], await seen()) == (
        "aborted",
        ["STARTED", "ABORTED"],
    )

    assert await available(sharded) == ["4900.0000000", "5100.0000000"]
    events = await sharded.sql("select type, data from events order by id")
    assert [each[0].removeprefix("transfer.") for each in events] == [
        "completed",
        "aborted",
        "compensated",
        "aborted",
    ]
    assert len({tuple(sorted(data)) for _, data in events}) == 1
    with pytest.raises(IntegrityError, match="cannot go from COMPLETED to COMPENSATING"):
        await sharded.sql("update transfers set state = 'COMPENSATING' where state = 'COMPLETED'")


async def test_with_one_shard_it_is_the_same_saga_and_one_key_is_one_transfer(world):
    await world.customer("globex")
    api, asked = await serve(world), {"from": "acme", "to": "globex", "amount": "4000"}
    replies = await asyncio.gather(*(api.post("/v1/transfers", asked, once="k") for _ in range(8)))
    await world.work()
    replies.append(await api.post("/v1/transfers", asked, once="k"))
    assert {(each.status, each.body) for each in replies} == {(201, replies[0].body)}
    assert [each["state"] for each in await api.everything("/v1/transfers", to="globex")] == ["COMPLETED"]
    assert await available(world) == ["1000.0000000", "4000.0000000"]
    for changes, key, expected in [
        ({"amount": "1"}, "k", (409, "idempotency_key_reused")),
        ({"to": "nobody"}, "new", (404, "unknown_customer")),
        ({"to": "acme"}, "new", (422, "invalid_request")),
        ({"amount": "0"}, "new", (422, "invalid_amount")),
    ]:
        assert (await api.post("/v1/transfers", asked | changes, once=key)).refusal == expected


async def test_transfers_share_the_daily_limit_and_the_threshold_with_payouts(sharded):
    await sharded.decide(SetLimits(customer="acme", per_day="1000", approval_above="400"))
    await sharded.create(amount="200")
    small = await asyncio.gather(*(start(sharded, "100") for _ in range(12)))
    approved, rejected = await start(sharded, "401"), await start(sharded, "401")
    assert (await finish(sharded, approved, wait=False))["waiting_for"] == "a person to approve it"
    await finish(sharded, rejected, wait=False)
    await sharded.decide(Approve(ids=[approved])), await sharded.decide(Reject(ids=[rejected]))
    assert [(await finish(sharded, each))["state"] for each in (approved, rejected)] == [
        "COMPLETED",
        "ABORTED",
    ]
    ends = await asyncio.gather(*(finish(sharded, each) for each in small))
    assert sorted(each["state"] for each in ends) == ["ABORTED"] * 9 + ["COMPLETED"] * 3


async def test_it_waits_for_a_shard_that_is_down_and_returns_nothing_meanwhile(sharded):
    patient, overdue = await start(sharded), await start(sharded, "7")
    async with sharded.shard_down(1):
        assert (await finish(sharded, patient, wait=False))["state"] == "DEBITED"
        sharded.app.settings = sharded.app.settings.model_copy(update={"transfer_seconds": 1e-9})
        waiting = await finish(sharded, overdue, wait=False)
        assert (waiting["state"], statuses(waiting)[2]) == ("DEBITED", "settling")
        assert waiting["waiting_for"] == "an answer (shard 1 cannot be reached)"
    assert [(await finish(sharded, each))["state"] for each in (patient, overdue)] == [
        "COMPLETED",
        "COMPENSATED",
    ]
    assert await available(sharded) == ["4900.0000000", "5100.0000000"]


@pytest.mark.parametrize("arrives", ["after the tombstone", "before it"])
async def test_a_credit_whose_answer_is_lost(sharded, monkeypatch, arrives):
    await sharded.reopen(transfer_seconds=1e-9)
    credits, delayed = sharded.app.shards.all[1].poster, []
    post = credits.post

    async def lose_the_answer(credit):
        delayed.append(credit)
        if arrives == "before it":
            await post(credit)
        raise ShardDown(1)

    monkeypatch.setattr(credits, "post", lose_the_answer)
    ended = await finish(sharded, await start(sharded))
    if arrives == "before it":
        await post(delayed[0])  # A repeat returns the stored result.
        assert (ended["state"], await available(sharded)) == ("COMPLETED", ["4900.0000000", "5100.0000000"])
    else:
        with pytest.raises(Tombstoned):
            await post(delayed[0])
        assert (ended["state"], await available(sharded)) == ("COMPENSATED", UNTOUCHED)


async def test_an_emit_that_fails_is_retried_and_undoes_nothing(sharded):
    await sharded.sql("alter table events add constraint out_of_order check (type <> 'transfer.completed')")
    transfer_id = await start(sharded)
    for _ in range(12):
        await sharded.app.engine.signal(transfer_id)
        assert (await finish(sharded, transfer_id, wait=False))["state"] == "CREDITED"
    await sharded.sql("alter table events drop constraint out_of_order")
    await sharded.app.engine.signal(transfer_id)
    assert (await finish(sharded, transfer_id))["state"] == "COMPLETED"
    assert await available(sharded) == ["4900.0000000", "5100.0000000"]


async def test_a_malformed_request_is_refused_at_once(sharded):
    with pytest.raises(CorridorError, match="no customer 'nobody'"):
        await start(sharded, destination="nobody")
    assert await sharded.sql("select count(*) from sagas") == [(0,)]
