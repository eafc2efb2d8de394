"""What the benchmarks lean on: a Horizon that lags, counted requests, and tokens that are checked once."""

import time
from types import SimpleNamespace

from corridor.sandbox.anchor import login
from tests.corridor.sandbox.client import NOTHING, eventually, running


async def test_a_closed_ledger_is_shown_after_the_lag(client, alice):
    client.sandbox.pause()
    first, following = await client.build(alice, NOTHING), await client.build(alice, NOTHING, skip=1)
    shown, sequence = await client.latest_ledger(), await client.sequence(alice)
    await client.offer(first)
    client.sandbox.lag_seconds = 3600
    await client.close_ledgers()
    assert (await client.latest_ledger(), await client.sequence(alice)) == (shown, sequence)
    assert await client.landed(first) is None
    assert await client.offer(following) == "PENDING"  # The node is not behind.

    client.sandbox.lag_seconds = 0.01
    await client.close_ledgers()
    await eventually(lambda: client.landed(following))
    assert await client.landed(first)
    assert await client.sequence(alice) == sequence + 2


async def test_a_ledger_that_was_not_yet_shown_outlives_a_restart(tmp_path):
    async with running(tmp_path) as client:
        envelope = await client.build(await client.account(), NOTHING)
        client.sandbox.lag_seconds = 3600
        await client.offer(envelope)
        await client.close_ledgers()
    async with running(tmp_path) as client:
        assert await client.landed(envelope)


async def test_requests_are_counted_by_route(client):
    for path in ("/ledgers/1", "/ledgers/999999999", "/no/such/path"):
        await client.get(path)
    assert client.sandbox.requests["horizon"] == {"GET /ledgers/{sequence}": 2, "unknown": 1}


async def test_a_token_that_has_been_taken_still_expires(mxn, monkeypatch):
    assert (await mxn.call("GET", "/sep31/transactions/none")).status == 404
    monkeypatch.setattr(login, "time", SimpleNamespace(time=lambda: time.time() + login.TOKEN_SECONDS))
    assert (await mxn.call("GET", "/sep31/transactions/none")).status == 403
