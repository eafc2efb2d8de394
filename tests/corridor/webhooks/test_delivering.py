import asyncio
from datetime import UTC, datetime

import pytest
from aiohttp import web
from standardwebhooks import WebhookVerificationError

from corridor.settings import TESTNET, Settings
from corridor.webhooks import delivering
from corridor.webhooks.actions import ChangeEndpoint, DeleteEndpoint, Redeliver, RedeliverFailed, RotateSecret
from corridor.webhooks.delivering import deliver_those_due, keep_delivering
from corridor.webhooks.posting import Poster
from corridor.webhooks.targets import Targets
from corridor.webhooks.upkeep import prune
from tests.corridor.webhooks.conftest import hang
from tests.waiting import until


def causes(delivery):
    return [each["cause"] for each in delivery["attempts"]]


async def test_failures_back_off_for_days_and_can_be_redelivered(hooks):
    endpoint, waits = await hooks.endpoint(), []
    hooks.receiver.answers["/"] = 500
    await hooks.emit()
    while not await hooks.log(endpoint, "failed"):
        await hooks.make_due()
        await deliver_those_due(hooks.app)
        waits += await hooks.sql(
            "select extract(epoch from due_at - attempted_at)::float from webhook_deliveries"
        )
    planned = hooks.app.settings.webhooks.retry_seconds
    shares = [wait / plan for (wait,), plan in zip(waits[:-1], planned, strict=True)]
    assert all(0.8 <= each <= 1.2 for each in shares) and len(set(shares)) > 1
    assert sum(planned) > 3 * 86400
    assert causes((await hooks.log(endpoint))[0]) == ["status 500"] * 11

    hooks.receiver.answers.clear()
    for since, queued in ((datetime.now(UTC).isoformat(), 0), ("2020-01-01T00:00Z", 1)):
        assert (await hooks.decide(RedeliverFailed(id=endpoint["id"], since=since)))["queued"] == queued
    for _ in range(10):
        await deliver_those_due(hooks.app)
        (delivery,) = await hooks.log(endpoint, "delivered")
        await hooks.decide(Redeliver(delivery=delivery["id"]))
    assert causes(delivery) == ["status 500"] * 10 + [None] * 10  # Of 21.
    assert len({body for _, _, body in hooks.receiver.requests}) == 1


async def test_no_endpoint_delays_another(hooks):
    async def endless(request):
        reply = web.StreamResponse()
        await reply.prepare(request)
        while True:
            await reply.write(b"x" * 65536)
            await asyncio.sleep(0.01)

    await hooks.reopen(webhooks={"at_once": 4, "timeout_seconds": 120})
    hooks.receiver.answers |= {"/slow": hang, "/dead": 503, "/endless": endless}
    for path in ("/slow", "/dead", "/endless"):
        await hooks.endpoint(path, "transfer.*")
    await hooks.emit("transfer.completed", count=1500)
    good = await hooks.endpoint("/", "payout.*")
    await hooks.emit(count=50)
    hooks.start(keep_delivering(hooks.app))
    await until(lambda: hooks.log(good, "delivered"), lambda done: len(done) == 50)
    assert len(hooks.receiver.got("/slow")) == 4
    assert 4 <= len(hooks.receiver.got("/dead")) < 200
    await hooks.receiver.wait_for(8, "/endless")
    hooks.receiver.answers.clear()


async def test_workers_share_the_work_and_send_nothing_twice(hooks):
    endpoint = await hooks.endpoint()
    await hooks.emit(count=300)
    await asyncio.gather(*[deliver_those_due(await hooks.reopen()) for _ in range(3)])
    numbers = [each["sequence"] for each in hooks.receiver.got(secret=endpoint["secret"])]
    assert sorted(numbers) == list(range(1, 301))
    assert len(await hooks.log(endpoint, "delivered")) == 300


async def test_the_last_round_does_not_work_through_a_dead_endpoints_backlog(hooks):
    await hooks.endpoint()
    hooks.receiver.answers["/"] = 500
    await hooks.emit(count=200)
    await deliver_those_due(hooks.app)
    assert len(hooks.receiver.requests) == hooks.app.settings.webhooks.at_once


async def test_a_worker_that_dies_or_wakes_late_loses_and_spoils_nothing(hooks):
    wake = asyncio.Event()

    async def fail_late(_):
        await wake.wait()
        return web.Response(status=500)

    endpoint = await hooks.endpoint()
    hooks.receiver.answers["/"] = fail_late
    await hooks.emit()
    stalled = hooks.start(deliver_those_due(hooks.app))
    await hooks.receiver.wait_for(1)
    hooks.receiver.answers.clear()
    await deliver_those_due(hooks.app)
    assert len(hooks.receiver.requests) == 1  # The lease holds.
    await hooks.make_due()
    await deliver_those_due(hooks.app)
    wake.set()
    await stalled
    (delivery,) = await hooks.log(endpoint)
    assert (delivery["status"], causes(delivery)) == ("delivered", [None])
    assert [headers["webhook-id"] for _, headers, _ in hooks.receiver.requests] == [delivery["event"]] * 2


@pytest.mark.parametrize("posts", [0, 1], ids=["just before", "just after"])
async def test_a_worker_that_dies_around_its_post_leaves_it_to_the_next(hooks, monkeypatch, posts):
    class Killed(Exception):
        pass

    async def write_nothing(*_, **__):
        raise Killed

    async def post_and_die(*arguments):
        if posts:
            await post(*arguments)
        monkeypatch.setattr(delivering, "run_alone", write_nothing)
        await hang(None)

    endpoint, post = await hooks.endpoint(), Poster.post
    await hooks.emit()
    monkeypatch.setattr(Poster, "post", post_and_die)
    with pytest.raises(Killed):
        await deliver_those_due(hooks.app)
    monkeypatch.undo()
    (delivery,) = await hooks.log(endpoint, "pending")
    assert (delivery["attempts"], len(hooks.receiver.requests)) == ([], posts)

    lease = hooks.app.settings.webhooks.timeout_seconds + hooks.app.settings.lease_seconds
    await hooks.sql("update webhook_deliveries set due_at = due_at - make_interval(secs => :s)", s=lease)
    await deliver_those_due(await hooks.reopen())
    assert causes(*await hooks.log(endpoint, "delivered")) == [None]
    got = hooks.receiver.got(secret=endpoint["secret"])
    assert [each["id"] for each in got] == [delivery["event"]] * (posts + 1)


async def test_a_worker_that_stops_hands_over_at_once_and_one_outlives_its_connections(hooks, monkeypatch):
    monkeypatch.setattr(delivering, "_GRACE_SECONDS", 0.5)
    endpoint = await hooks.endpoint()
    worker = hooks.start(keep_delivering(hooks.app))
    await hooks.emit()
    await until(lambda: hooks.log(endpoint, "delivered"))
    first = hooks.app
    await hooks.reopen()
    await hooks.sql(
        "select pg_terminate_backend(pid) from pg_stat_activity"
        " where datname = current_database() and pid <> pg_backend_pid()"
    )
    hooks.receiver.answers["/"] = hang
    await hooks.emit()
    await hooks.receiver.wait_for(2)
    worker.cancel()
    await asyncio.wait([worker])
    hooks.receiver.answers.clear()
    await deliver_those_due(first)
    assert len(await hooks.log(endpoint, "delivered")) == 2


async def test_no_redirect_proxy_or_cookie_and_only_our_own_words_in_the_log(hooks, monkeypatch):
    async def redirect(_):
        headers = {"location": "/elsewhere", "set-cookie": "a=b", "retry-after": "600"}
        return web.Response(status=307, headers=headers, text="private")

    async def drop(request):
        request.transport.abort()
        return web.Response()

    await hooks.reopen(webhooks={"timeout_seconds": 1})
    hooks.receiver.answers |= {"/": redirect, "/drop": drop, "/slow": hang}
    moved, *others = [await hooks.endpoint(each) for each in ("/", "/drop", "/slow")]
    monkeypatch.setenv("http_proxy", hooks.receiver.url.replace("//", "//user:word@"))
    await hooks.emit()
    await deliver_those_due(hooks.app)
    assert [causes((await hooks.log(each))[0]) for each in (moved, *others)] == [
        ["a redirect, which is not followed"],
        ["the connection was lost"],
        ["no answer in time"],
    ]
    assert await hooks.sql("select max(due_at - attempted_at)::text from webhook_deliveries") == [
        ("00:10:00",)
    ]
    assert sorted(path for path, _, _ in hooks.receiver.requests) == ["/", "/drop", "/slow"]
    assert not any("Proxy-Authorization" in headers for _, headers, _ in hooks.receiver.requests)


async def test_the_client_checks_each_target_as_it_connects(hooks):
    """Every name and address here stands for the test's own receiver."""

    class Names:
        async def resolve(self, host, port, family):
            return [
                {"hostname": host, "host": "127.0.0.1", "port": port, "family": 2, "proto": 0, "flags": 0}
            ]

    async def set_cookie(_):
        return web.Response(headers={"set-cookie": "a=b"})

    hooks.receiver.answers["/"] = set_cookie
    listed = {"allowed_hosts": ["listed.test"]}
    settings = Settings(**hooks.settings | {"network_passphrase": TESTNET}, webhooks=listed)
    poster = Poster(Targets(settings, Names()), timeout_seconds=30)
    hooks.cleanup.push_async_callback(poster.close)
    port = hooks.receiver.url.rpartition(":")[2]
    hosts = ("https://127.0.0.1", "https://rebound.test", "http://listed.test", "http://listed.test")
    found = [
        (await poster.post(f"{each}:{port}/", {"id": "1"}, [], datetime.now(UTC))).cause for each in hosts
    ]
    assert found == ["the target is not allowed"] * 2 + [None] * 2
    assert ["Cookie" in headers for _, headers, _ in hooks.receiver.requests] == [False, False]


async def test_both_secrets_sign_during_the_overlap_and_neither_is_stored(hooks):
    old = await hooks.endpoint()
    new = await hooks.decide(RotateSecret(id=old["id"]))
    await hooks.emit()
    await deliver_those_due(hooks.app)
    assert hooks.receiver.got(secret=old["secret"]) == hooks.receiver.got(secret=new["secret"]) != []
    await hooks.sql("update webhook_endpoints set old_secret_until = now()")
    await hooks.emit()
    await deliver_those_due(hooks.app)
    assert len(hooks.receiver.got(secret=new["secret"])) == 2
    with pytest.raises(WebhookVerificationError):
        hooks.receiver.got(secret=old["secret"])
    stored = str(await hooks.sql("select w::text, a::text from webhook_endpoints w, audit_log a"))
    assert not any(each["secret"].removeprefix("whsec_") in stored for each in (old, new))


async def test_an_endpoint_gets_what_its_filters_wanted_at_the_time_even_across_a_pause(hooks):
    await hooks.emit("payout.refused")
    endpoint = await hooks.endpoint("/", "payout.*")
    await hooks.decide(ChangeEndpoint(id=endpoint["id"], enabled=False))
    for each in ("payout.delivered", "transfer.aborted"):
        await hooks.emit(each)
    await hooks.decide(ChangeEndpoint(id=endpoint["id"], types=["transfer.*"]))
    for each in ("payout.returned", "transfer.completed"):
        await hooks.emit(each)
    await deliver_those_due(hooks.app)
    assert hooks.receiver.requests == []
    await hooks.decide(ChangeEndpoint(id=endpoint["id"], enabled=True))
    await deliver_those_due(hooks.app)
    assert sorted(each["type"] for each in hooks.receiver.got()) == ["payout.delivered", "transfer.completed"]


async def test_the_log_forgets_only_what_was_delivered_long_ago_or_deleted(hooks):
    paths = ("/", "/waiting", "/failed", "/deleted")
    _, waiting, failed, deleted = [await hooks.endpoint(each) for each in paths]
    hooks.receiver.answers |= {"/waiting": 500, "/failed": 500}
    await hooks.emit()
    await deliver_those_due(hooks.app)
    await hooks.sql(
        "update webhook_deliveries set status = 'failed', due_at = null where endpoint_id = :id",
        id=failed["id"],
    )
    await hooks.sql(
        "update webhook_deliveries"
        " set created_at = now() - interval '31 days', attempted_at = now() - interval '31 days'"
    )
    await hooks.emit()
    await hooks.decide(DeleteEndpoint(id=deleted["id"]))
    await deliver_those_due(hooks.app)
    await prune(hooks.app)
    assert len(hooks.receiver.got("/deleted")) == 1
    assert [len(await hooks.log(each)) for each in (waiting, failed)] == [2, 2]
    assert await hooks.sql("select count(*) from webhook_deliveries") == [(5,)]
