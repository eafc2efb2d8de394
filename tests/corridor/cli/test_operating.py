"""What operators type."""

import json

from tests.world import cli

MAKER = {"user": "maker", "password": "the maker's own"}
CHECKER = {"user": "checker", "password": "the checker's own"}
WHY = ("--reason", "a test")


async def test_two_people_resolve_a_refunded_payout(world):
    payout_id = (await world.pay(name="Test Refund"))["id"]
    await cli("user", "add", "maker", second_person="true", new_password=MAKER["password"])
    assert "needs a person to sign in" in (await cli("user", "add", "checker", new_password="x" * 12)).err
    await cli("user", "add", "checker", new_password=CHECKER["password"], **MAKER)
    assert [each["id"] for each in (await cli("review", "list", "--route", "mxn", "--json")).json] == [
        payout_id
    ]
    await world.refund_seen(payout_id)
    shown = await cli("review", "show", payout_id)
    assert all(word in shown.out for word in ("anchor says", "refunds", "funding", "partner.payout"))

    resolve = ("review", "resolve", "--as", "refunded", *WHY)
    assert (await cli(*resolve, **MAKER)).status == 2  # Neither ids nor --all.
    assert "no terminal" in (await cli(*resolve, payout_id, user="maker")).err
    proposed = await cli(*resolve, "--all", "--anchor", "sandbox-mxn", **MAKER)
    assert "corridor proposal approve 1" in proposed.out
    assert payout_id in (await cli("proposal", "list")).out
    assert (await cli("proposal", "approve", "1", **MAKER)).status == 1
    assert (await cli("proposal", "approve", "1", "--json", **CHECKER)).json["resolved"] == [payout_id]
    assert (await world.finish(payout_id))["outcome"] == "refunded"
    (line,) = (await cli("audit", "--subject", payout_id, "--json")).json
    assert (line["person"], line["approver"], line["reason"]) == ("maker", "checker", "a test")


async def test_a_cancellation_exits_1_when_it_is_too_late(world):
    in_time = (await cli("payout", "cancel", await world.create(), "--json")).json
    assert (in_time["cancellation"], in_time["outcome"]) == ("cancelled", "cancelled")
    late = await cli("payout", "cancel", (await world.pay())["id"], "--json")
    assert (late.status, json.loads(late.out)["cancellation"]) == (1, "too_late")
    assert "already funded" in late.err


async def test_the_treasury_is_run_and_examined(world):
    wallet = await world.stellar.holder()
    stray = await world.deposit(wallet, "3")
    await world.app.rails.bridge.follower.catch_up()
    assert stray in (await cli("treasury", "show")).out
    for command in [
        ("top-up", "10", "--key", "a"),
        ("withdraw", "4", "--customer", "acme", "--to", wallet.public_key, "--key", "b"),
        ("return", stray),
    ]:
        assert (await cli("treasury", *command, *WHY, "--json")).json["status"] == "running"
    assert len((await cli("channel", "set", "3", *WHY, "--json")).json["channels"]) == 3

    await cli("pause", "--route", "ngn", *WHY)
    ill = await cli("doctor", "--json", max_fee_stroops=100)
    assert (ill.status, [each["name"] for each in json.loads(ill.out)["checks"] if not each["ok"]]) == (
        1,
        ["pauses"],
    )
    await cli("resume", "--route", "ngn", *WHY)
    await world.work()
    assert [each["status"] for each in (await cli("treasury", "moves", "--json")).json] == ["completed"] * 3
    well = await cli("doctor")
    assert (well.status, "route ngn" in well.out) == (0, True)
