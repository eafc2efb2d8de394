import asyncio
import random
from uuid import uuid4

from sqlalchemy import text

from corridor.webhooks.delivering import deliver_those_due
from corridor.webhooks.feed import Wanted, follow_events, publish
from tests.corridor.webhooks.conftest import EMIT


async def read(hooks, cursor=None, limit=1000, **wanted):
    page = await follow_events(hooks.app, Wanted(**wanted), limit=limit, cursor=cursor)
    return page.data, page.resume_cursor


async def test_an_event_that_commits_late_is_neither_skipped_nor_out_of_sequence(hooks):
    about = str(uuid4())
    await hooks.endpoint()
    async with hooks.app.database.begin() as slow:
        await slow.execute(text(EMIT), {"about": about, "type": "payout.returned", "count": 1})
        await hooks.emit(about=about)
        first, cursor = await read(hooks)
        await deliver_those_due(hooks.app)
    second, cursor = await read(hooks, cursor)
    await deliver_those_due(hooks.app)
    assert [(each["type"], each["sequence"]) for each in first + second] == [
        ("payout.delivered", 1),
        ("payout.returned", 2),
    ]
    assert hooks.receiver.got() == first + second
    assert await read(hooks, cursor) == ([], cursor)


async def test_readers_among_racing_writers_each_see_every_event_once_and_in_sequence(hooks):
    subjects, chance = [str(uuid4()) for _ in range(3)], random.Random(1)

    async def write():
        for _ in range(10):
            async with hooks.app.database.begin() as connection:
                values = {"about": chance.choice(subjects), "type": chance.choice(["a.b", "c.d"]), "count": 3}
                await connection.execute(text(EMIT), values)
                await asyncio.sleep(chance.random() / 100)

    async def follow():
        seen, cursor = [], None
        while not writing.done() or (await read(hooks, cursor))[0]:
            events, cursor = await read(hooks, cursor, limit=7)
            seen += events
        return seen

    writing = asyncio.gather(*(write() for _ in range(4)))
    one, other = await asyncio.gather(follow(), follow())
    assert one == other
    assert len({each["id"] for each in one}) == len(one) == 120
    for subject in subjects:
        numbers = [each["sequence"] for each in one if each["subject"] == subject]
        assert numbers == list(range(1, len(numbers) + 1))


async def test_after_a_restore_a_cursor_skips_nothing_and_only_true_repeats_share_an_id(hooks):
    same, changed, asking = (str(uuid4()) for _ in range(3))

    async def history(outcome):
        for about, type in ((same, "delivered"), (changed, outcome), (asking, "needs_info")):
            await hooks.emit(f"payout.{type}", about=about)

    await history("delivered")
    before, cursor = await read(hooks)
    await hooks.sql("truncate events restart identity")
    await hooks.sql("update event_feed set published_through = default, types = default")
    await history("refused")
    after, _ = await read(hooks, cursor)
    assert [old["id"] == new["id"] for old, new in zip(before, after, strict=True)] == [True, False, False]


async def test_filters(hooks):
    about = await hooks.emit("payout.needs_info")
    await hooks.emit("transfer.completed")
    await hooks.emit("payout.delivered", about=about)
    (asked, moved, paid), _ = await read(hooks)
    ((middle,),) = await hooks.sql("select published_at from events where type = 'transfer.completed'")
    assert (await read(hooks, types=["payout.*"]))[0] == [asked, paid]
    assert (await read(hooks, types=["transfer.*,payout.delivered"]))[0] == [moved, paid]
    assert (await read(hooks, since=middle))[0] == [moved, paid]
    assert (await read(hooks, until=middle, subject=about))[0] == [asked]
    assert (await read(hooks, types=["batch.*"]))[0] == []


async def test_a_backlog_is_published_whole_and_idling_writes_nothing(hooks):
    await hooks.emit(count=2001)
    await publish(hooks.app)
    assert await hooks.sql("select count(distinct published_at), max(sequence) from events") == [(2001, 2001)]
    await hooks.endpoint()
    before = await hooks.sql("select pg_current_xact_id()::text::bigint")
    for _ in range(10):
        await deliver_those_due(hooks.app)
    # The count is the whole server's, and autovacuum may take a few.
    assert (await hooks.sql("select pg_current_xact_id()::text::bigint"))[0][0] - before[0][0] < 10
