"""What is particular to Temporal. The engine's behaviour on it is tested in tests/corridor/saga."""

import asyncio
import json
import shlex
import signal
import ssl
from uuid import uuid4

import pytest

from corridor.errors import CorridorError
from corridor.saga import Engine, Saga, Step, Wait
from corridor.settings import Settings
from corridor.temporal import workflow
from corridor.temporal.client import connect, queue_of
from corridor.temporal.worker import TemporalWorker
from tests.corridor.saga.steps import credit, started
from tests.fleet.payouts import assert_ended_well, create_some
from tests.fleet.programs import Temporal, free_port
from tests.fleet.servers import Cable
from tests.ledger.books import available, balance, scalar
from tests.waiting import until
from tests.world import ACCOUNTS, cli, finish, spawn

pytestmark = pytest.mark.fleet

ON_TEMPORAL = "worker", "--engine", "temporal", "--json"


def client_of(server, home):
    return connect(Settings(home=home, temporal={"address": server.address}))


def payloads_in(message):
    if message.DESCRIPTOR.name == "Payload":
        yield json.loads(message.data or "null")
    for field, value in message.ListFields():
        if field.message_type and not field.message_type.GetOptions().map_entry:
            for each in [value] if hasattr(value, "ListFields") else value:
                yield from payloads_in(each)


async def wait_for_a_signal(step):
    if not step.state:
        await step.checkpoint(waited=True)
        raise Wait("a signal", seconds=3600)


WAITS = Saga("test", [Step("wait", wait_for_a_signal), Step("credit", credit)])


async def test_payouts_go_through_the_command_and_only_ids_reach_the_history(world, temporal, tmp_path):
    ids = await create_some(world)
    ran = await cli(*ON_TEMPORAL, "--until-idle", temporal__address=temporal.address)
    assert ran.json == {"stopped": "idle"}
    assert all(json.loads(line) for line in ran.err.splitlines())
    await assert_ended_well(world, ids)

    client = await client_of(temporal, tmp_path)
    for each in ids:
        handle = client.get_workflow_handle(f"{queue_of(world.app)}/{each}")
        assert (await handle.describe()).status.name == "COMPLETED"
        events = (await handle.fetch_history()).events
        values = [value for event in events for value in payloads_in(event)]
        values = [leaf for it in values for leaf in (it.values() if isinstance(it, dict) else [it])]
        assert {value for value in values if not isinstance(value, bool | int | float | None)} == {each}
        whole = b"".join(event.SerializeToString() for event in events)
        for secret in ["Quenneville", "Refuse", "refuse", "acme", ACCOUNTS["mxn"]["account"]]:
            assert secret.encode() not in whole


async def test_one_worker_is_killed_and_one_drained_beside_an_ordinary_one(world, temporal):
    options = {"temporal__address": temporal.address, "lease_seconds": 2}
    ids = await asyncio.gather(*(world.create("mxn", "10") for _ in range(24)))
    for count, last_word in ((2, signal.SIGKILL), (6, signal.SIGTERM)):
        worker = await spawn(*ON_TEMPORAL, **options)
        ended = world.start(finish(worker))
        delivered = f"select from payouts where outcome = 'delivered' offset {count}"
        await until(lambda sql=delivered: world.sql(sql))
        worker.send_signal(last_word)
        ran = await ended
    assert ran.json == {"stopped": "drained"}
    last = await asyncio.gather(cli(*ON_TEMPORAL, "--until-idle", **options), cli("worker", "--until-idle"))
    assert [each.status for each in last] == [0, 0]
    assert {(await world.payout(each))["outcome"] for each in ids} == {"delivered"}
    assert len(world.deliveries()) == len(await world.sent()) == 24
    await world.assert_books_are_true()


async def test_a_worker_drains_while_temporal_is_down(world, tmp_path):
    with Temporal(tmp_path) as server:
        worker = await spawn(*ON_TEMPORAL, temporal__address=server.address)
        ended = world.start(finish(worker))
        await world.app.engine.at_rest(await world.create())
    left = await world.create()
    await until(lambda: world.sql(f"select from sagas where id = '{left}' and announced_at is not null"))
    worker.send_signal(signal.SIGTERM)
    assert (await ended).json == {"stopped": "drained"}
    assert (await world.finish(left))["outcome"] == "delivered"


async def test_a_temporal_that_cannot_be_used_is_named(world, temporal):
    nobody = await cli(*ON_TEMPORAL, temporal__address=f"127.0.0.1:{free_port()}")
    unknown = await cli(*ON_TEMPORAL, temporal__address=temporal.address, temporal__namespace="elsewhere")
    for ran, cause in ((nobody, "Connection refused"), (unknown, "elsewhere is not found")):
        assert (ran.status, ran.err.count("\n")) == (1, 1)
        assert ran.err.startswith("error: Temporal at 127.0.0.1")
        assert cause in ran.err


async def test_no_saga_is_lost_with_temporals_state_nor_news_while_it_is_down(database, tmp_path):
    all_wait = "select bool_and(waiting_for is not null) from sagas"
    async with Engine(database, [WAITS], None) as engine:
        with Temporal(tmp_path) as server:
            worker = TemporalWorker(engine, await client_of(server, tmp_path), "queue", overdue_seconds=0.5)
            working = asyncio.create_task(worker.run())
            signalled, cancelled, timed = [await started(engine, WAITS) for _ in range(3)]
            await until(lambda: scalar(database, all_wait))
        await engine.signal(signalled)
        await engine.cancel(cancelled)
        await scalar(database, f"update sagas set wake_at = now() where id = '{timed}'")
        new = await started(engine, WAITS, without=["wait"])
        await until(lambda: scalar(database, f"select announced_at from sagas where id = '{signalled}'"))
        with server:
            ends = [(await engine.at_rest(each)).status for each in (signalled, cancelled, timed, new)]
            worker.stop()
            await working
    assert ends == ["completed", "aborted", "completed", "completed"]
    assert await balance(database, available()) == 3


async def test_temporal_may_be_ahead_of_a_restored_database(database, temporal, tmp_path):
    client, queue = await client_of(temporal, tmp_path), uuid4().hex
    async with Engine(database, [WAITS], None) as engine:
        worker = TemporalWorker(engine, client, queue, overdue_seconds=0.2)
        working = asyncio.create_task(worker.run())
        _, ended, forgotten = ids = [await started(engine, WAITS) for _ in range(3)]
        await until(lambda: scalar(database, "select bool_and(waiting_for is not null) from sagas"))
        await client.get_workflow_handle(f"{queue}/{ended}").terminate()
        await scalar(database, f"delete from sagas where id = '{forgotten}'")
        await scalar(database, "update sagas set wake_at = now()")
        await engine.start(WAITS, forgotten)  # Its request is sent again.
        assert [(await engine.at_rest(each)).status for each in ids] == ["completed"] * 3
        worker.stop()
        await working
    assert await balance(database, available()) == 3


async def test_a_history_stays_short_and_has_no_errors_words(database, temporal, tmp_path, monkeypatch):
    async def polls(step):
        await step.checkpoint(polls=step.state.get("polls", 0) + 1)
        if step.state["polls"] < 60:
            raise Wait("Rosalind's bank", seconds=0.001)

    async def fails_once(*arguments, **options):
        monkeypatch.undo()
        raise RuntimeError("Rosalind")

    client, queue = await client_of(temporal, tmp_path), uuid4().hex
    async with Engine(database, [saga := Saga("test", [Step("polls", polls)])], None) as engine:
        monkeypatch.setattr(engine.claims, "take", fails_once)
        saga_id = await started(engine, saga)
        await TemporalWorker(engine, client, queue).run(until_idle=True)
    histories, run = [], None
    while run != "":
        histories.append(
            (await client.get_workflow_handle(f"{queue}/{saga_id}", run_id=run).fetch_history()).events
        )
        run = histories[-1][0].workflow_execution_started_event_attributes.continued_execution_run_id
    assert len(histories) > 1
    assert max(map(len, histories)) < workflow.MOST_EVENTS + 20
    whole = b"".join(event.SerializeToString() for each in histories for event in each)
    assert b"see the worker's log" in whole
    assert b"Rosalind" not in whole


async def test_it_connects_with_a_certificate_from_the_home(temporal, tmp_path):
    command = shlex.split(
        "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out own.pem -subj /CN=us"
    )
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:false"]
    assert await (await asyncio.create_subprocess_exec(*command, cwd=tmp_path)).wait() == 0
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "own.pem")
    tls.load_cert_chain(tmp_path / "own.pem", tmp_path / "key.pem")
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.set_alpn_protocols(["h2"])
    async with Cable(temporal.port).plugged_in(tls) as front:
        given = {"address": f"127.0.0.1:{front.port}", "certificate_file": "own.pem", "key_file": "key.pem"}
        await connect(Settings(home=tmp_path, temporal=given | {"ca_file": "own.pem"}))
        with pytest.raises(CorridorError, match="cannot be used"):  # Nobody vouches for the server.
            await connect(Settings(home=tmp_path, temporal=given))
