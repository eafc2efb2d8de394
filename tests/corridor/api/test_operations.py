import asyncio

from corridor.operators.approvals import approve
from corridor.operators.people import Credentials, hash_password
from corridor.operators.users import AddUser, DisableUser
from ledger import Kind
from tests.api import serve
from tests.corridor.api.test_payouts import PAYOUT
from tests.waiting import until

MAKER, CHECKER = (Credentials(name, "a long enough password") for name in ("maker", "checker"))


async def two_people(world):
    await world.decide(AddUser(name="maker", password_hash=hash_password(MAKER.password)))
    await world.decide(AddUser(name="checker", password_hash=hash_password(CHECKER.password)), MAKER)
    await world.reopen(second_person=True)


async def test_a_resolution_sent_five_times_is_one_proposal_in_the_key_makers_name(world, api):
    payout_id = (await world.pay(name="Test Refund"))["id"]
    await world.refund_seen(payout_id)
    assert [each["id"] for each in await api.everything("/v1/reviews", route="mxn")] == [payout_id]
    assert "refunded" in (await api.get(f"/v1/reviews/{payout_id}")).ok["resolutions"]
    path, asked = f"/v1/reviews/{payout_id}/resolve", {"resolution": "refunded", "reason": "it came back"}
    assert (await api.post(path, asked | {"resolution": "delivered"}, once="a")).refusal == (
        409,
        "resolution_refused",
    )

    await two_people(world)
    assert (await api.post(path, asked, once="k")).refusal == (403, "not_allowed")  # This key is nobody's.
    makers = await serve(world, MAKER)
    replies = await asyncio.gather(*(makers.post(path, asked, once="k") for _ in range(5)))
    assert {(each.status, each.body) for each in replies} == {(200, replies[0].body)}
    assert await world.sql("select id, proposer from proposals") == [(replies[0].json["proposal"], "maker")]
    other = await makers.post(path, asked | {"resolution": "write_off"}, once="k")
    assert other.refusal == (409, "idempotency_key_reused")

    await approve(world.app, CHECKER, replies[0].json["proposal"])
    assert (await world.finish(payout_id))["outcome"] == "refunded"
    assert (await makers.post(path, asked, once="k")).body == replies[0].body
    await world.decide(DisableUser(name="maker"), CHECKER)
    assert (await makers.post("/v1/pause", {"reason": "why not"})).refusal == (401, "unauthorized")
    assert (await makers.post("/v1/payouts", PAYOUT, once="k")).refusal == (401, "unauthorized")


async def test_pausing_freezing_limits_and_the_deny_list(api):
    why = {"reason": "a test"}

    async def refusal():
        return (await api.post("/v1/payouts", PAYOUT, once="k")).refusal[1]

    (await api.post("/v1/pause", why | {"route": "mxn"})).ok  # noqa: B018
    assert [each["name"] for each in await api.everything("/v1/routes") if each["paused"]] == ["mxn"]
    assert (await refusal(), (await api.post("/v1/resume", why | {"route": "mxn"})).ok) == (
        "route_paused",
        {"paused": []},
    )
    assert (await api.post("/v1/customers/acme/freeze", why)).ok["frozen"]
    assert await refusal() == "customer_frozen"
    assert not (await api.post("/v1/customers/acme/unfreeze", why)).ok["frozen"]
    entry = (await api.post("/v1/deny-list", why | {"name": "any recipient"})).ok
    assert (await refusal(), await api.everything("/v1/deny-list")) == ("denied", [entry])
    assert (await api.post(f"/v1/deny-list/{entry['id']}/remove", why)).status == 200
    assert (await api.call("PUT", "/v1/customers/acme/limits", why | {"per_payout": "99"})).status == 200
    assert await refusal() == "limit_exceeded"
    assert (await api.call("PUT", "/v1/customers/acme/limits", why | {"approval_above": "99"})).status == 200
    payout = (await api.post("/v1/payouts", PAYOUT, once="k")).ok
    assert [(each["id"], payout["approval"]["status"]) for each in await api.everything("/v1/approvals")] == [
        (payout["id"], "pending")
    ]


async def test_a_run_finds_a_stray_deposit_and_its_break_is_resolved_once(world, api):
    await world.deposit(await world.stellar.holder(), "7")
    await world.app.rails.bridge.follower.catch_up()
    (run,) = (await api.post("/v1/reconciliation/runs", {})).ok["runs"]
    path = f"/v1/reconciliation/runs/{run['run']}"
    ended = (await until(lambda: api.get(path), lambda reply: reply.ok["status"] != "running")).ok
    assert (ended["status"], ended["summary"]["open_breaks"]) == ("breaks", 1)
    assert [each["run"] for each in await api.everything("/v1/reconciliation/runs")] == [run["run"]]
    (found,) = await api.everything("/v1/reconciliation/breaks", status="open")
    path, asked = f"/v1/reconciliation/breaks/{found['id']}", {"reason": "it is theirs", "customer": "acme"}
    first, again = [await api.post(f"{path}/resolve", asked, once="k") for _ in range(2)]
    assert (first.ok, (await api.get(path)).ok["status"]) == (again.ok, "resolved")
    assert ((await world.funds())[0], await world.booked(Kind.SUSPENSE)) == ("5007.0000000", "0.0000000")
