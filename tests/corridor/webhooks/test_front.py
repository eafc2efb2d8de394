"""Through the API and the commands."""

import asyncio
from uuid import uuid4

from corridor.operators.people import hash_password
from corridor.operators.users import AddUser
from corridor.webhooks.delivering import deliver_those_due
from corridor.webhooks.endpoints import MOST_ENDPOINTS
from corridor.webhooks.views import deliveries_about
from tests.api import serve
from tests.corridor.webhooks.conftest import Receiver
from tests.world import cli


async def test_a_payout_ends_in_a_verified_webhook(world):
    receiver = await Receiver().start(world.cleanup)
    endpoint = (await cli("webhook", "create", receiver.url, "--type", "payout.*", "--json")).json
    payout_id = await world.create()
    await world.work()
    (event,) = receiver.got(secret=endpoint["secret"])
    assert (event["type"], event["subject"], event["sequence"]) == ("payout.delivered", payout_id, 1)
    (about,) = await deliveries_about(world.app, payout_id)
    assert [each["status"] for each in about["deliveries"][0]["attempts"]] == [200]

    for command, shown in (
        (["event", "list", "--subject", payout_id, "--from", "2020-01-01"], event["id"]),
        (["event", "show", event["id"]], receiver.url),
        (["webhook", "deliveries", endpoint["id"], "--status", "delivered"], payout_id),
        (["webhook", "redeliver", str(about["deliveries"][0]["id"])], "pending"),
        (["webhook", "redeliver-failed", endpoint["id"], "--from", "2020-01-01"], "queued  0"),
    ):
        ran = await cli(*command)
        assert shown in ran.out, ran


async def test_a_key_that_is_nobodys_manages_endpoints_and_is_audited(hooks):
    api = await serve(hooks)
    await hooks.decide(AddUser(name="ada", password_hash=hash_password("a long password")))
    made = (await api.post("/v1/webhooks", {"url": hooks.receiver.url + "/?token=t0k"})).ok
    path, secret = f"/v1/webhooks/{made['id']}", made.pop("secret")
    assert (await api.get(path)).ok == made and await api.everything("/v1/webhooks") == [made]
    changed = (await api.call("PATCH", path, {"types": ["payout.*"]})).ok
    assert changed == made | {"types": ["payout.*"]}
    assert (await api.post(f"{path}/rotate")).ok["secret"] != secret

    await hooks.emit(count=5)
    await deliver_those_due(hooks.app)
    events = await api.everything("/v1/events", limit=2, type="payout.*")
    assert events == sorted(hooks.receiver.got(secret=secret), key=lambda each: each["sequence"])
    assert (await api.get(f"/v1/events/{events[0]['id']}")).ok == events[0]
    log = await api.everything(f"{path}/deliveries", limit=2)
    assert [each["event"] for each in log] == [each["id"] for each in reversed(events)]
    one = f"/v1/webhook-deliveries/{log[0]['id']}"
    assert (await api.post(f"{one}/redeliver")).ok["status"] == "pending"
    assert (await api.post(f"{path}/redeliver", {"since": "1970-01-01T00:00:00+23:59"})).ok == {"queued": 0}
    assert (await api.call("DELETE", path)).ok["deleted"]
    for each in (path, one, f"{path}/deliveries", f"/v1/events/{uuid4()}"):
        assert (await api.get(each)).refusal == (404, "not_found")

    lines = await hooks.sql(
        "select action, via, details::text from audit_log where subject = :id", id=made["id"]
    )
    done = {"create", "change", "rotate", "redeliver", "redeliver_failed", "delete"}
    assert {action for action, _, _ in lines} == {f"webhook.{each}" for each in done}
    assert all(via.startswith("key ") and "t0k" not in details for _, via, details in lines)


async def test_bad_input_and_limits(hooks):
    api, url = await serve(hooks), hooks.receiver.url
    for body, code in (
        ({"url": url, "types": ["payouts.*"]}, "unknown_event_type"),
        ({"url": url, "types": ["\0"]}, None),
        ({"url": url, "types": []}, "invalid_request"),
        ({"url": url + "/\0"}, "invalid_request"),
        ({"url": "http://xn--/"}, None),
    ):
        status, found = (await api.post("/v1/webhooks", body)).refusal
        assert (status, found) == (422, code or found)
    for params in (
        {"cursor": "x"},
        {"cursor": "0-0"},
        {"subject": "\0"},
        {"type": "x"},
        {"since": "2027-01-01"},
    ):
        assert (await api.get("/v1/events", **params)).refusal[0] == 422
    odd = {"since": "1970-01-01T00:00:00+23:59", "until": "9998-12-31T23:59:59-23:59", "cursor": "f" * 14}
    assert (await api.get("/v1/events", **odd)).ok["data"] == []

    twice = await asyncio.gather(*(api.post("/v1/webhooks", {"url": url}) for _ in range(2)))
    assert sorted(each.status for each in twice) == [201, 409]
    more = await asyncio.gather(
        *(api.post("/v1/webhooks", {"url": f"{url}/{n}"}) for n in range(MOST_ENDPOINTS))
    )
    assert [each.refusal for each in more if each.status != 201] == [(409, "too_many_endpoints")]
