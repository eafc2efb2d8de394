"""From upload to results, through the functions that the CLI, the API and the console share."""

import asyncio
import csv
import re

import pytest

from corridor.batches import importing, sagas, service
from corridor.batches.service import (
    cancel_batch,
    confirm_batch,
    get_batch,
    list_rows,
    results_csv,
    upload_batch,
)
from corridor.errors import Conflict, NotAllowed, TryLater
from corridor.operators.people import Vouched, hash_password
from corridor.operators.users import AddUser
from corridor.routes import Route
from corridor.screening.actions import SetLimits
from corridor.screening.approvals import Approve
from corridor.screening.settings import HookSettings
from corridor.shards import ShardDown
from tests.corridor.batches.files import CLABE, HEADER, file_of, line


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(service, "PART_SIZE", 2)


async def upload(world, *lines, **options):
    return await upload_batch(world.app, "january.csv", file_of(*lines, **options), None)


async def pay(world, batch, **options):
    await confirm_batch(world.app, batch["id"], None)
    await world.app.engine.run(batch["id"], **options)
    return await get_batch(world.app, batch["id"])


async def statuses(world, batch):
    return [each["status"] for each in (await list_rows(world.app, batch["id"])).data]


async def exported(world, batch):
    text = "".join([each async for each in results_csv(world.app, batch["id"])])
    return list(csv.DictReader(text.removeprefix("\ufeff").splitlines()))


async def stored(world):
    tables = ("batches", "batch_parts", "batch_rows", "sagas", "saga_steps", "events", "audit_log")
    return str([await world.sql(f"select t::text from {each} t") for each in tables])


def counts(batch):
    return [batch[name] for name in ("status", "existing", "waiting", "created", "refused")]


async def test_a_file_is_checked_then_paid_once_and_its_results_are_exported(world, small_parts):
    await world.create(key="old", amount="10", name="Private Person")
    before = await world.funds()
    lines = [
        line("old"),
        line("=1+1", "100", route="MXN"),
        line("c", "50", route="ngn", name="Test Refuse", account="0000014579", bank_code="011"),
    ]
    batch = await upload(world, *lines)
    assert counts(batch) == ["ready", 1, 2, 0, 0]
    fees = {
        name: world.app.settings.route(name).fee_for(10**7 * each)
        for name, each in (("mxn", 100), ("ngn", 50))
    }
    assert [
        (it["route"], it["payouts"], float(it["amount"]), float(it["fee"])) for it in batch["totals"]
    ] == [
        ("mxn", 1, 100, fees["mxn"] / 10**7),
        ("ngn", 1, 50, fees["ngn"] / 10**7),
    ]
    assert (await world.funds(), await statuses(world, batch)) == (before, ["running", "waiting", "waiting"])
    assert not re.search(f"{CLABE}|Private Person", await stored(world))

    await asyncio.gather(*(confirm_batch(world.app, batch["id"], None) for _ in range(3)))
    await world.work()
    assert counts(await get_batch(world.app, batch["id"])) == ["completed", 1, 0, 2, 0]
    results = await exported(world, batch)
    assert [[it[name] for name in ("row", "key", "account", "outcome")] for it in results] == [
        ["2", "old", "**************0854", "delivered"],
        ["3", "'=1+1", "**************0854", "delivered"],
        ["4", "c", "******4579", "refused"],
    ]
    assert results[2]["reason"] == (await world.payout(results[2]["payout_id"]))["reason"]
    assert await world.sql("select data ->> 'created' from events where type = 'batch.completed'") == [("2",)]
    assert (
        await world.sql("select id from batch_parts union select id from sagas where status = 'running'")
        == []
    )

    again = await upload(world, *lines)
    assert (counts(await pay(world, again)), again["totals"]) == (["completed", 3, 0, 0, 0], [])
    assert len(world.deliveries()) == 2


async def test_every_error_is_listed_by_row_and_column_and_nothing_is_paid(world):
    await world.create(key="used", amount="11")
    batch = await upload(
        world,
        line("fine", "3000"),
        line("a", "1.500", customer="Private Person", account=CLABE[1:]),
        line("b", route="moon"),
        line("c", route="ngn", account="0000014579", bank_code="11"),
        line("used"),
        line("d", "3000"),
        line("e", "$10"),
        line("f", "$10", route="ngn", account="0000014579", bank_code="011"),
        line("g", "10 usdc", bank_code=",MXN"),
        line("h", customer="nobody"),
        header=HEADER + ",currency",
    )
    causes = {(each["row"], each["column"]): each["message"] for each in batch["errors"]}
    expected = {
        (3, "amount"): "thousands mark",
        (3, "account"): "leading zeros",
        (3, "customer"): "no customer",
        (4, "route"): "no route",
        (5, "bank_code"): "leading zeros",
        (6, "key"): "different payout",
        (7, "amount"): "insufficient funds",
        (8, "amount"): "amounts are in USDC",
        (10, "amount"): "'MXN'",
        (11, "customer"): "no customer",
    }
    assert list(causes) == list(expected)
    assert all(words in causes[at] for at, words in expected.items()), causes
    assert [int(each["row"]) for each in await exported(world, batch)] == [row for row, _ in expected]
    assert "Private Person" not in await stored(world)
    with pytest.raises(Conflict, match="invalid"):
        await confirm_batch(world.app, batch["id"], None)
    await world.work()
    assert await world.sql("select key from payouts") == [("used",)]


async def test_one_phone_number_written_in_two_ways_is_one_recipient_with_a_warning(world):
    kes = Route(asset="USDC", currency="KES", anchor="mxn")
    await world.reopen(routes={"kes": kes})
    batch = await upload(
        world, line("a", route="kes", account="0712 345 678"), line("b", route="kes", account="+254712345678")
    )
    assert batch["warnings"] == [{"row": 3, "column": "account", "message": "row 2 pays the same recipient"}]
    await pay(world, batch)
    first, second = [await world.app.details.of(each["payout_id"]) for each in await exported(world, batch)]
    assert first.recipient == second.recipient


async def test_what_has_changed_since_the_check_refuses_only_its_own_rows(world):
    await world.customer("poor", "100")
    ngn = {"route": "ngn", "account": "0000014579", "bank_code": "011"}
    batch = await upload(
        world, line("a"), line("b", "60", customer="poor"), line("c"), line("d", **ngn), line("e", **ngn)
    )
    await world.create(customer="poor", amount="60")
    await world.create(key="c", amount="99")
    await world.create("ngn", "10", "Private Person", key="e")
    routes = world.app.settings.routes
    await world.reopen(routes=routes | {"ngn": routes["ngn"].model_copy(update={"fee": 10**8})})
    assert counts(await pay(world, batch)) == ["completed", 0, 0, 2, 3]
    results = await exported(world, batch)
    assert [bool(each["payout_id"]) for each in results] == [True, False, False, False, True]
    for result, cause in zip(results[1:], ("insufficient funds", "different payout", "fee"), strict=False):
        assert (result["status"], cause in result["reason"]) == ("not_created", True)


async def test_rows_that_are_held_up_stop_no_others_and_are_given_up_in_the_end(
    world, small_parts, monkeypatch
):
    accept, down = sagas.accept_payout, {"a", "c"}

    async def accept_some(app, payout, **options):
        if payout.key in down:
            raise TryLater("the service is down")
        return await accept(app, payout, **options)

    async def once_more():
        await world.app.engine.signal(batch["id"])
        return await pay(world, batch, wait=False)

    monkeypatch.setattr(sagas, "accept_payout", accept_some)
    batch = await pay(world, await upload(world, *map(line, "abcde")), wait=False)
    assert (counts(batch), batch["waiting_for"]) == (
        ["paying", 0, 2, 3, 0],
        "another try: the service is down",
    )
    monkeypatch.setattr(importing, "_PATIENCE_SECONDS", 0)
    assert counts(await importing.see_through(world.app, batch["id"], None, print)) == counts(batch)
    down.remove("c")
    assert counts(await once_more()) == ["paying", 0, 1, 4, 0]
    await world.sql("update batches set expires_at = now()")
    assert counts(await once_more()) == ["completed", 0, 0, 4, 1]
    assert await statuses(world, batch) == ["not_created", *["running"] * 4]


@pytest.mark.parametrize("then", ["resumed", "cancelled"])
async def test_a_worker_that_dies_before_it_strikes_off_a_part(world, small_parts, monkeypatch, then):
    accept, created = sagas.accept_payout, asyncio.Event()

    async def die_after_c(app, payout, **options):
        if payout.key != "d":
            await accept(app, payout, **options)
        if payout.key == "c":
            created.set()
        if payout.key in "cd":
            await asyncio.Future()

    batch = await upload(world, *map(line, "abcde"))
    with monkeypatch.context() as patched:
        patched.setattr(sagas, "accept_payout", die_after_c)
        dying = world.start(pay(world, batch))
        await created.wait()
        dying.cancel()
        await asyncio.wait([dying])
    if then == "cancelled":
        await cancel_batch(world.app, batch["id"], None)
    await world.app.engine.run(batch["id"])
    paid = 5 if then == "resumed" else 3
    assert await statuses(world, batch) == ["running"] * paid + ["not_created"] * (5 - paid)
    assert await world.sql("select count(*), (select count(*) from batch_parts) from payouts") == [(paid, 0)]


async def test_what_nobody_confirms_expires_and_is_dropped(world):
    ready, invalid = await upload(world, line("a")), await upload(world, line("a", "-1"))
    await world.work()
    assert await world.sql("select count(*) from batch_parts") == [(2,)]
    await world.sql("update batches set expires_at = now()")
    with pytest.raises(Conflict, match="expired"):
        await confirm_batch(world.app, ready["id"], None)
    await world.sql("update sagas set wake_at = now()")
    await world.work()
    assert await world.sql("select id from batch_parts union select id from payouts") == []
    assert await statuses(world, ready) == ["not_created"]
    assert (await get_batch(world.app, invalid["id"]))["error_count"] == 1


async def two_people(world):
    maker, checker = Vouched("maker", "a test"), Vouched("checker", "a test")
    password = hash_password("x" * 12)
    await world.decide(AddUser(name="maker", password_hash=password))
    await world.decide(AddUser(name="checker", password_hash=password), maker)
    return maker, checker


async def test_whoever_uploads_must_confirm_and_cannot_be_the_second_person(world):
    await world.decide(SetLimits(customer="acme", approval_above="50"))
    maker, checker = await two_people(world)
    content = file_of(line("small"), line("large", "60"))
    batch, nobodys = [await upload_batch(world.app, "a.csv", content, who) for who in (maker, None)]
    assert batch["needs_approval"] == 1
    for which, who, cause in [
        (batch, None, "--user"),
        (batch, checker, r"only whoever uploaded it \(maker\)"),
        (nobodys, maker, "only whoever uploaded it"),
    ]:
        with pytest.raises(NotAllowed, match=cause):
            await confirm_batch(world.app, which["id"], who)
    await confirm_batch(world.app, batch["id"], Vouched("maker", "key payroll"))
    await world.work()
    small, large = await exported(world, batch)
    assert (small["outcome"], large["outcome"]) == ("delivered", "pending")
    assert (await world.decide(Approve(ids=[large["payout_id"]]), maker))["refused"]
    assert (await world.decide(Approve(ids=[large["payout_id"]]), checker))["resolved"]
    assert await world.sql("select person from audit_log where action = 'batch.confirm'") == [("maker",)]


async def test_a_row_that_needs_approval_only_later_is_refused_if_two_people_had_a_hand_in_it(
    world, monkeypatch
):
    async def review_large(spending, *_):
        return "it looks odd" if "large" in str(spending) else None

    maker, checker = await two_people(world)
    await world.reopen(screening=HookSettings(url="http://127.0.0.1:1", secret="whsec_" + "x" * 32))
    monkeypatch.setattr(world.app.hook, "ask", review_large)
    content, found = file_of(line("small"), line("large")), []
    for confirmer in (checker, maker):
        batch = await upload_batch(world.app, "a.csv", content, maker)
        await confirm_batch(world.app, batch["id"], confirmer)
        await world.app.engine.run(batch["id"])
        found.append(await exported(world, batch))
    assert [[it["status"] for it in each] for each in found] == [["running", "not_created"], ["running"] * 2]
    assert "turned out to need approval" in found[0][1]["reason"]
    assert await world.sql("select requester from approvals") == [("maker",)]


async def test_rows_show_their_recipient_before_and_after_they_are_paid(world, small_parts):
    async def recipients():
        first = await list_rows(world.app, batch["id"], limit=3)
        rest = await list_rows(world.app, batch["id"], cursor=first.next_cursor)
        return [(each["name"], each["account"]) for each in first.data + rest.data]

    spaced = f"{CLABE[:16]} {CLABE[16:]}"
    batch = await upload(world, *(line(key, name=f"Person {key}", account=spaced) + "\n" for key in "abcde"))
    expected = [(f"Person {key}", "**************0854") for key in "abcde"]
    assert await recipients() == expected
    await pay(world, batch)
    assert await recipients() == expected


async def test_a_file_spans_shards_and_one_that_is_down_holds_up_only_its_own_rows(sharded):
    lines = line("a", customer="globex"), line("b"), line("c", customer="globex")
    batch = await upload(sharded, *lines)
    async with sharded.shard_down(0):
        await sharded.reopen()
        with pytest.raises(ShardDown):
            await upload(sharded, *lines)
        await confirm_batch(sharded.app, batch["id"], None)
        await sharded.app.shards.all[1].engine.run(batch["id"], wait=False)
        assert await statuses(sharded, batch) == ["running", "unknown", "running"]
    await sharded.app.shards.all[1].engine.run(batch["id"])
    assert counts(await get_batch(sharded.app, batch["id"])) == ["completed", 0, 0, 3, 0]
    assert [await sharded.sql("select key from payouts order by 1", each) for each in (0, 1)] == [
        [("b",)],
        [("a",), ("c",)],
    ]
