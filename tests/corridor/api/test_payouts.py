import asyncio

from aiohttp import web

from tests.api import serve
from tests.proxy import serving
from tests.waiting import until
from tests.world import ACCOUNTS

RECIPIENT = {"name": "Any Recipient", **ACCOUNTS["mxn"]}
PAYOUT = {"customer": "acme", "route": "mxn", "amount": "100", "recipient": RECIPIENT}


async def test_a_replay_gets_the_first_answer_whatever_has_happened_since(world, api):
    first = await api.post("/v1/payouts", PAYOUT, once="k")
    assert (first.status, "idempotent-replayed" in first.headers) == (201, False)
    stored = (await api.get(f"/v1/payouts/{first.json['id']}")).ok
    assert {name for name, value in first.json.items() if stored[name] != value} <= {"updated_at"}

    assert (await world.finish(first.json["id"]))["outcome"] == "delivered"
    await world.reopen(routes={})
    for server in (api, await serve(world)):
        again = await server.post("/v1/payouts", PAYOUT | {"amount": "100.0"}, once="k")
        assert (again.status, again.body, again.headers["idempotent-replayed"]) == (201, first.body, "true")
        other = await server.post("/v1/payouts", PAYOUT | {"amount": "101"}, once="k")
        assert other.refusal == (409, "idempotency_key_reused")
    assert len(world.deliveries()) == 1


async def test_concurrent_duplicates_through_two_servers_are_one_payout(world, api):
    await world.reopen()
    servers = [api, await serve(world)] * 20
    amounts = ["4000"] * 30 + ["4001"] * 10  # A second one would find too little, and must not say so.
    sent = zip(servers, amounts, strict=True)
    replies = await asyncio.gather(
        *(to.post("/v1/payouts", PAYOUT | {"amount": it}, once="k") for to, it in sent)
    )
    assert len({each.body for each in replies if each.status == 201}) == 1
    winner = next(it for it, reply in zip(amounts, replies, strict=True) if reply.status == 201)
    assert [each.status for each in replies] == [201 if each == winner else 409 for each in amounts]
    assert (await world.funds())[1] == f"{winner}.2500000"


async def test_a_refusal_has_a_code_and_names_every_field_that_is_wrong(world, api):
    for changes, expected in [
        ({"amount": "5000"}, (422, "insufficient_funds")),
        ({"amount": "1,000"}, (422, "invalid_amount")),
        ({"amount": "0.5"}, (422, "invalid_amount")),
        ({"amount": 100}, (422, "invalid_request")),
        ({"ammount": "1"}, (422, "invalid_request")),
        ({"recipient": None}, (422, "invalid_request")),
        ({"route": "gbp"}, (422, "unknown_route")),
        ({"quote": "made up"}, (422, "invalid_quote")),
        ({"customer": "nobody"}, (404, "unknown_customer")),
    ]:
        assert (await api.post("/v1/payouts", PAYOUT | changes, once="k")).refusal == expected, changes
    assert (await api.post("/v1/payouts", PAYOUT)).json["errors"][0]["at"] == "header.Idempotency-Key"
    wrong = PAYOUT | {"amount": "-1", "recipient": {"name": " ", "account": "723123456682660855"}}
    reply = await api.post("/v1/payouts", wrong, once="k")
    places = [each["at"] for each in reply.json["errors"]]
    assert (places, b"0855" in reply.body) == (
        ["body.amount", "body.recipient.name", "body.recipient.account"],
        False,
    )
    assert await world.sql("select count(*) from payouts") == [(0,)]


async def test_pages_hold_each_payout_once_under_every_filter(world, api):
    await world.customer("other", "1000")
    made = await asyncio.gather(*(world.create(amount="1", key=str(each)) for each in range(7)))
    delivered, refused = await world.pay("ngn", customer="other"), await world.pay(name="Test Refuse")
    reviewed = await world.pay(name="Test Fail")
    everything = await api.everything("/v1/payouts", limit=3)
    assert [each["id"] for each in everything[:3]] == [reviewed["id"], refused["id"], delivered["id"]]
    for wanted, expected in [
        ({"status": "running"}, made),
        ({"status": "completed"}, [delivered["id"]]),
        ({"status": "compensated", "route": "mxn"}, [refused["id"]]),
        ({"status": "manual_review"}, [reviewed["id"]]),
        ({"status": "stuck"}, []),
        ({"outcome": "pending"}, [*made, reviewed["id"]]),
        ({"customer": "other"}, [delivered["id"]]),
        ({"route": "ngn"}, [delivered["id"]]),
        ({"key": "3"}, [made[3]]),
        (
            {"after": everything[3]["created_at"], "until": everything[1]["created_at"]},
            [delivered["id"], refused["id"]],
        ),
    ]:
        found = await api.everything("/v1/payouts", limit=2, **wanted)
        assert sorted(each["id"] for each in found) == sorted(expected), wanted
    assert (await api.get("/v1/payouts", cursor="WzFd")).refusal == (422, "invalid_cursor")


async def test_a_quote_a_saved_recipient_and_the_statement(world, api):
    saved = (await api.post("/v1/recipients", RECIPIENT | {"customer": "acme", "route": "mxn"})).ok
    spaced = {"customer": "acme", "route": "mxn", "name": "Any  Recipient", "account": "723 123 456682660854"}
    assert (await api.post("/v1/recipients", spaced)).ok == saved
    assert (await api.everything("/v1/recipients", customer="acme"), saved["account"][-5:]) == (
        [saved],
        "*0854",
    )
    assert "0854" not in str(await world.sql("select * from recipients"))

    quote = (await api.post("/v1/quotes", {"route": "mxn", "amount": "100"})).ok
    asked = {"customer": "acme", "route": "mxn", "quote": quote["quote"], "recipient_id": saved["id"]}
    await world.customer("other", "1000")
    stranger = await api.post("/v1/payouts", asked | {"customer": "other"}, once="k")
    assert stranger.refusal == (404, "unknown_recipient")
    payout = (await api.post("/v1/payouts", asked, once="k")).ok
    assert (await world.finish(payout["id"]))["delivered_amount"] == quote["receive"]
    assert (await api.call("DELETE", f"/v1/recipients/{saved['id']}")).ok == saved
    assert (await api.post("/v1/payouts", asked, once="k")).ok == payout
    assert (await api.post("/v1/payouts", asked, once="new")).refusal == (404, "unknown_recipient")

    lines = await api.everything("/v1/customers/acme/statement", limit=1)
    assert [(each["kind"], each["balance"]) for each in lines] == [
        ("reserve", "4899.7500000"),
        ("deposit", "5000.0000000"),
    ]
    then = (await api.get("/v1/customers/acme/balances", as_of=lines[1]["booked_at"])).ok
    assert then["balances"][0]["available"] == "5000.0000000"


async def test_a_customer_is_created_and_pays_in_as_instructed(world, api):
    assert (await api.post("/v1/customers", {"name": "Año 1"})).status == 201
    assert (await api.post("/v1/customers", {"name": "Año 1"})).refusal == (409, "customer_exists")
    assert (await api.post("/v1/customers", {"name": "a/b"})).refusal == (422, "invalid_request")
    instructions = (await api.get("/v1/customers/Año 1/deposit-instructions")).ok
    await world.deposit(await world.stellar.holder(), "7", to=instructions["address"])
    await world.app.rails.bridge.follower.catch_up()
    assert (await api.get("/v1/customers/Año 1")).ok["balances"][0]["available"] == "7.0000000"
    assert [each["name"] for each in await api.everything("/v1/customers", limit=1)] == ["Año 1", "acme"]


async def test_the_server_runs_no_saga_so_a_cancellation_waits_for_a_worker(world, api):
    cancel = f"/v1/payouts/{await world.create()}/cancel"
    assert (await api.post(cancel, params={"wait": "0.05"})).ok["cancellation"] == "pending"
    answer = world.start(api.post(cancel, params={"wait": "60"}))
    await world.work()
    assert [(await answer).ok[name] for name in ("cancellation", "outcome")] == ["cancelled"] * 2
    assert (await api.post(f"/v1/payouts/{(await world.pay())['id']}/cancel")).ok[
        "cancellation"
    ] == "too_late"


async def test_missing_fields_are_supplied(world, api):
    path = f"/v1/payouts/{await world.create(name='Test Info')}"
    await world.work()
    missing = (await api.get(path)).ok["missing_fields"]
    assert missing
    supplied = {whose: dict.fromkeys(names, "1990-01-31") for whose, names in missing.items()}
    assert (await api.post(f"{path}/details", supplied)).status == 200
    await world.work()
    assert (await api.get(path)).ok["outcome"] == "delivered"
    assert (await api.post(f"{path}/details", supplied)).refusal == (409, "conflict")


async def test_an_anchors_callback_wakes_its_payout_and_a_forged_one_does_not(world, api):
    assert (await api.using(None).post("/v1/callbacks/sandbox-mxn", {})).refusal == (404, "not_found")
    answers = []

    async def front(request):
        signature = {name: value for name, value in request.headers.items() if "signature" in name.lower()}
        body = await request.read()
        for each in (body + b" ", body):
            answers.append((await behind.post(request.path, data=each, headers=signature)).status)
        return web.Response()

    async with serving(front) as url:
        await world.reopen(callback_url=f"{url}/v1/callbacks")
        behind = (await serve(world)).using(None)
        await world.run(await world.create(name="Test Silent"), wait=False)
        await until(lambda: asyncio.sleep(0, 204 in answers))
    assert (set(answers), await world.sql("select watch_at <= now() from payouts")) == ({403, 204}, [(True,)])
