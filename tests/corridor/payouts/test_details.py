"""What a payout says about people: keeping it secret, and giving the anchor what it asks for."""

import asyncio

import pytest
from aiohttp import web
from pydantic import SecretStr

from corridor.errors import CorridorError
from corridor.payouts.supplying import supply_details
from corridor.rekeying import rekey
from tests.world import cli

FIRST, SECOND = SecretStr("1" * 32), SecretStr("2" * 32)


async def everything_stored(world):
    tables = await world.sql("select tablename from pg_tables where schemaname = 'public'")
    return str([await world.sql(f"select t::text from {name} t") for (name,) in tables])


async def test_nothing_about_a_person_is_stored_in_the_clear(world, monkeypatch):
    private = {
        "sender": "Secret Sender",
        "recipient_fields": {"tax_id": "TAX-77"},
        "metadata": {"note": "for rent"},
    }
    paid = await world.pay(name="Private Person", **private)
    assert (paid["recipient"]["account"], paid["sender"]) == ("**************0854", "Secret Sender")
    assert paid["metadata"] == {"note": "for rent"}

    await world.reopen()
    said = {"error": "PRIVATE PERSON does not own 723123456682660854, last_name Person"}
    orders = await world.proxy_orders("mxn", monkeypatch)
    orders.intercept = lambda request, forward: (
        asyncio.sleep(0, web.json_response(said, status=400)) if request.method == "POST" else forward()
    )
    refused = await world.pay(name="Private Person")
    assert "*** does not own ***, last_name ***" in refused["reason"]
    stored = (await everything_stored(world)).lower()
    assert paid["id"] in stored
    assert [
        each
        for each in ("private", "secret sender", "tax-77", "for rent", "723123456682660854")
        if each in stored
    ] == []


async def test_details_that_are_moved_to_another_payout_pay_nobody(world):
    victim, other = await world.create(), await world.create(name="Some Thief")
    await world.sql("update payouts set details = (select details from payouts where id = :id)", id=other)
    await world.app.engine.run(victim, wait=False)
    assert "changed in the database" in (await world.payout(victim))["waiting_for"]
    assert await world.sent() == []


async def test_the_key_can_be_changed_while_payouts_wait(world):
    oldest = await world.create()
    await world.reopen(recipient_key=FIRST)
    older = await world.create()
    await world.reopen(recipient_key=SECOND)
    assert await rekey(world.app) == {"resealed": 1, "unreadable": [older]}
    await world.app.engine.run(older, wait=False)
    payout = await world.payout(older)
    assert (payout["recipient"], "recipient_key that is not set" in payout["waiting_for"]) == (None, True)

    await world.reopen(other_recipient_key=FIRST)
    assert await rekey(world.app) == {"resealed": 1, "unreadable": []}
    await world.reopen(other_recipient_key=None)
    await world.app.engine.signal(older)
    assert [(await world.finish(each))["status"] for each in (oldest, older)] == ["completed"] * 2
    await world.reopen(recipient_key=None)
    assert (await world.payout(oldest))["recipient"] is None


@pytest.mark.parametrize("route", ["mxn", "eur"])
@pytest.mark.parametrize(
    ("name", "field", "value", "sent"),
    [("Test Info", "birth_date", "1990-01-31", 0), ("Test Update", "email_address", "some@example.com", 1)],
)
async def test_a_payout_names_the_missing_fields_and_goes_on_once_they_come(
    world, route, name, field, value, sent
):
    payout_id = await world.create(route, name=name)
    await world.work()
    payout = await world.payout(payout_id)
    assert (payout["missing_fields"], payout["waiting_for"]) == (
        {"recipient": [field]},
        f"a person to supply recipient.{field}",
    )
    assert len(await world.sent()) == sent

    await world.reopen()
    await supply_details(world.app, payout_id, recipient={field: value})
    payout = await world.finish(payout_id)
    assert (payout["outcome"], payout["missing_fields"], len(world.deliveries(route))) == (
        "delivered",
        None,
        1,
    )
    assert await world.sql("select type from events order by id") == [
        ("payout.needs_info",),
        ("payout.delivered",),
    ]
    with pytest.raises(CorridorError, match="already delivered"):
        await supply_details(world.app, payout_id, recipient={field: value})


async def test_an_anchor_that_asks_for_the_sender_gets_the_remitter_or_else_the_customer(world, tmp_path):
    world.sandbox.anchors["mxn"].needs_sender = True
    assert (await world.pay(sender="Some Remitter", sender_id="17"))["outcome"] == "delivered"
    payout_id = await world.create()
    await world.work()
    assert (await world.payout(payout_id))["missing_fields"] == {"sender": ["first_name", "last_name"]}
    (tmp_path / "id.png").write_bytes(bytes(3_000_000))
    given = ["--sender-field", "first_name=Acme", "--sender-field", "last_name=Limited"]
    assert (
        await cli("payout", "supply", payout_id, *given, "--sender-file", f"photo_id_front={tmp_path}/id.png")
    ).status == 0
    assert (
        (await world.app.details.of(payout_id))
        .sender.fields["photo_id_front"]
        .startswith("data:image/png;base64,AAAA")
    )
    assert (await world.finish(payout_id))["outcome"] == "delivered"


@pytest.mark.parametrize(
    ("name", "outcome", "reason"),
    [
        ("Test Processing", "delivered", None),
        ("Test Strange", "delivered", None),
        ("Test Rejected", "refused", "reject"),
        ("Test Info", "refused", "birth_date"),
    ],
)
async def test_what_an_anchor_makes_of_a_person(world, name, outcome, reason):
    await world.reopen({"info_seconds": 0.3})
    payout = await world.pay(name=name)
    assert (payout["outcome"], len(await world.sent())) == (outcome, outcome == "delivered")
    assert payout["reason"] is None if reason is None else reason in payout["reason"]


async def test_fields_have_limits(world):
    for fields, cause in [
        ({f"f{n}": "x" for n in range(51)}, "at most 50 fields"),
        ({"a b": "x"}, "must be named"),
        ({"a": "x" * 1001}, "1 to 1000 characters"),
        ({"a": "data:image/png;base64," + "A" * 20_000_000}, "at most 20000000"),
    ]:
        with pytest.raises(CorridorError, match=cause):
            await world.create(recipient_fields=fields)
