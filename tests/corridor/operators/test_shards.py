"""People, proposals, pauses and the audit log are the company's, whichever shard is down."""

import json

import pytest

from corridor.api.keys import CreateKey, KeyRing
from corridor.cli.deciding import requester
from corridor.company_rows import level_copies
from corridor.errors import CorridorError, NotAllowed
from corridor.operators.approvals import approve, list_proposals, reject
from corridor.operators.audit import Decision, audit_page
from corridor.operators.pausing import Pause, Resume, list_pauses
from corridor.operators.people import Credentials, Vouched, hash_password
from corridor.operators.users import AddUser, ChangePassword, DisableUser, SetRole, everybody
from corridor.review.evidence import show_review
from corridor.review.resolving import Resolve
from corridor.screening.actions import Allow, Deny, Freeze, list_denied
from corridor.shards import IDS_PER_SHARD, ShardDown
from tests.corridor.console.client import HASH, PASSWORD, serve_console
from tests.world import cli

CHECKER, MAKER = Vouched("checker", "a test"), Vouched("maker", "a test")


async def test_with_the_first_shard_down_people_sign_in_and_decide_on_the_second(sharded):
    ids = [(await sharded.pay(name="Test Fail", customer=each))["id"] for each in ("acme", "globex")]
    console = await serve_console(sharded, two_people=True)
    browser = await console.browser("checker")
    with pytest.raises(CorridorError, match="on different shards"):
        await sharded.decide(Resolve(resolution="wait", ids=ids), MAKER)

    async with sharded.shard_down(0):
        assert (await browser.get("/")).path.startswith("/sign-in")
        assert "Shard 0 cannot be reached" in (await browser.sign_in("checker")).text
        action = Resolve(resolution="write_off", ids=ids[1:])
        number = (await sharded.decide(action, Credentials("maker", PASSWORD)))["proposal"]
        assert (
            [each["id"] for each in (await list_proposals(sharded.app)).data]
            == [number]
            == [IDS_PER_SHARD + 1]
        )
        assert (
            "Approved by checker"
            in (await browser.send(await browser.get(f"/proposals/{number}"), "/approve")).text
        )
        assert (await show_review(sharded.app, ids[1]))["decisions"][0]["approver"] == "checker"
        for path, status in [
            (f"/payouts/{ids[1]}", 200),
            (f"/payouts/{ids[0]}", 503),
            ("/exports/payouts", 503),
        ]:
            assert (await browser.get(path)).status == status
        with pytest.raises(ShardDown):
            await approve(sharded.app, CHECKER, 1)
        with pytest.raises(ShardDown, match="done on the others"):
            await sharded.decide(Pause(), MAKER)

    assert [each["route"] for each in await list_pauses(sharded.app)] == ["*"]
    assert (await sharded.decide(Resume(), MAKER))["paused"] == []
    actions = [each["action"] for each in (await audit_page(sharded.app, limit=3)).data]
    assert actions == ["sending.resume", "sending.pause", "review.resolve"]


async def test_a_shard_that_missed_a_pause_or_its_lifting_obeys_it_from_the_moment_it_is_back(sharded):
    async def decide_without_the_second(action):
        async with sharded.shard_down(1):
            with pytest.raises(ShardDown, match="done on the others"):
                await sharded.decide(action)

    first, second = [await sharded.create(customer="globex") for _ in range(2)]
    await decide_without_the_second(Pause())
    for each in (first, second):
        await sharded.run(each, wait=False)
        assert (await sharded.payout(each))["waiting_for"] == "a person to resume all sending"
    assert await sharded.sql("select route from pauses", shard=1) == []
    await level_copies(sharded.app)
    assert await sharded.sql("select route from pauses", shard=1) == [("*",)]

    # As if the pause had been decided on a shard whose clock is ahead.
    await sharded.sql("update pause_decisions set changed_at = changed_at + interval '1 hour'", shard=1)
    await level_copies(sharded.app)
    await decide_without_the_second(Resume())
    await sharded.app.shards.all[1].engine.signal(first)
    assert (await sharded.finish(first))["outcome"] == "delivered"
    await level_copies(sharded.app)
    assert await sharded.sql("select wake_at <= now() from sagas where id = :id", 1, id=second) == [(True,)]
    assert [await sharded.sql("select route from pauses", shard) for shard in (0, 1)] == [[], []]
    async with sharded.shard_down(0):
        assert (await sharded.finish(second))["outcome"] == "delivered"


async def test_a_shard_that_missed_changes_to_people_gets_them_before_it_lets_anybody_in(sharded):
    await serve_console(sharded)
    async with sharded.shard_down(1):
        await sharded.decide(ChangePassword(password_hash=hash_password("another long one")), MAKER)
        await sharded.decide(SetRole(name="second", as_role="viewer"), CHECKER)
        await sharded.decide(AddUser(name="late", password_hash=HASH), CHECKER)
        with pytest.raises(ShardDown, match="done on the others"):
            await sharded.decide(DisableUser(name="reader"), CHECKER)

    with pytest.raises(NotAllowed, match="disabled"):
        await requester(sharded.app.shards.all[1], Credentials("reader", PASSWORD))
    for name, cause in [("maker", "password is wrong"), ("second", "role viewer"), ("reader", "disabled")]:
        with pytest.raises(NotAllowed, match=cause):
            await sharded.decide(Freeze(customer="globex"), Credentials(name, PASSWORD))
    assert (await sharded.decide(Freeze(customer="globex"), Credentials("late", PASSWORD)))["frozen"]
    assert await everybody(sharded.app.shards.all[1]) == await everybody(sharded.app)


async def test_no_key_outlives_its_maker_wherever_and_whenever_it_was_made(sharded):
    for name, by in [("checker", None), ("maker", CHECKER)]:
        await sharded.decide(AddUser(name=name, password_hash=HASH), by)
    made = [await sharded.decide(CreateKey(name=each.name), each) for each in (CHECKER, MAKER)]
    async with sharded.shard_down(0):
        made.append(await sharded.decide(CreateKey(name="unheard of"), MAKER))
    async with sharded.shard_down(1):
        with pytest.raises(ShardDown, match="done on the others"):
            await sharded.decide(DisableUser(name="maker"), CHECKER)
        signed_in_before = Decision(CreateKey.action, "a test", "maker")
        made.append(await CreateKey(name="late").carry_out(sharded.app, signed_in_before))
    await level_copies(sharded.app)
    keys = KeyRing(sharded.app)
    assert [bool(await keys.find(each["key"])) for each in made] == [True, False, False, False]


async def test_reviews_are_listed_and_resolved_on_every_shard_that_is_up(sharded):
    ids = [(await sharded.pay(name="Test Fail", customer=each))["id"] for each in ("acme", "globex")]
    resolve = ("review", "resolve", "--all", "--reason", "a test", "--json", "--as")
    refused = await cli(*resolve, "refunded")
    assert [list(json.loads(each)["refused"]) for each in refused.out.splitlines()] == [ids[:1], ids[1:]]
    async with sharded.shard_down(0):
        listed, resolved = await cli("review", "list", "--json"), await cli(*resolve, "write-off")
    assert [each["id"] for each in json.loads(listed.out)] == json.loads(resolved.out)["resolved"] == ids[1:]
    assert all("shard 0 cannot be reached" in each.err for each in (listed, resolved))
    assert [each.status for each in (refused, listed, resolved)] == [1, 1, 1]
    assert (await cli(*resolve, "write-off")).json["resolved"] == ids[:1]


async def test_a_proposal_that_took_effect_with_a_shard_down_cannot_be_rejected(sharded):
    await sharded.reopen(second_person=True)
    await sharded.decide(AddUser(name="maker", password_hash=HASH))
    await sharded.decide(AddUser(name="checker", password_hash=HASH), MAKER)
    entry = (await sharded.decide(Deny(name="Any Recipient"), MAKER))["id"]
    number = (await sharded.decide(Allow(id=entry), MAKER))["proposal"]
    async with sharded.shard_down(1):
        with pytest.raises(ShardDown, match="done on the others"):
            await approve(sharded.app, CHECKER, number)
    with pytest.raises(CorridorError, match="being carried out"):
        await reject(sharded.app, CHECKER, number, "a test")
    await level_copies(sharded.app)
    assert (await list_denied(sharded.app)).data == []
