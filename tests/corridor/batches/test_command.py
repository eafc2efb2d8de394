"""`corridor payout import`, in real processes."""

import asyncio
import json
import os
import signal
import sys

import pytest

from corridor.batches.service import list_batches
from tests.corridor.batches.files import file_of, line
from tests.waiting import until
from tests.world import cli, finish, spawn


async def run_import(file, *options, stdin=asyncio.subprocess.DEVNULL):
    pipes = {"stdin": stdin, "stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
    command = (sys.executable, "-m", "corridor", "payout", "import", file, *options)
    return await finish(await asyncio.create_subprocess_exec(*command, **pipes))


async def answering(file, answer):
    keyboard, terminal = os.openpty()
    try:
        os.write(keyboard, answer)
        return await run_import(file, stdin=terminal)
    finally:
        os.close(keyboard)
        os.close(terminal)


async def payouts(world):
    return (await world.sql("select count(*) from payouts"))[0][0]


async def test_it_pays_only_a_sound_file_and_only_when_told_to(world, tmp_path):
    bad, good = tmp_path / "bad.csv", tmp_path / "good.csv"
    bad.write_bytes(file_of(line("a"), line("b", "1.000")))
    good.write_bytes(b"\xef\xbb\xbf" + file_of(line("a"), line("b", "20")))
    invalid, dry, unasked, declined = await asyncio.gather(
        run_import(bad, "--yes", "--json"),
        run_import(good, "--dry-run", "--yes", "--json"),
        run_import(good),
        answering(good, b"n\n"),
    )
    assert (invalid.status, [each["row"] for each in json.loads(invalid.out)["errors"]]) == (1, [3])
    assert dry.json["totals"][0]["amount"] == "30.0000000"
    assert (unasked.status, "--yes" in unasked.err, "30.0000000" in unasked.out) == (1, True, True)
    assert (declined.status, "Create 2 payouts" in declined.err) == (1, True)
    assert await world.sql("select id from payouts union select id from batches") == []

    agreed = await answering(good, b"y\n")
    assert (agreed.status, "2 of 2 rows" in agreed.err, await payouts(world)) == (0, True, 2)
    (batch,) = (await list_batches(world.app)).data
    assert (await cli("batch", "results", batch["id"])).out.count(",running,pending,") == 2


@pytest.mark.long
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT], ids=["killed", "interrupted"])
async def test_an_import_that_is_stopped_halfway_and_run_again_pays_nobody_twice(world, tmp_path, how):
    await world.customer("large", "9000")
    file = tmp_path / "payouts.csv"
    file.write_bytes(
        file_of(
            *(line(key, "1", customer="large") for key in range(1200)),
            line("z"),
            *(line(f"y{key}", "1", customer="large") for key in range(900)),
        )
    )
    async with world.app.database.connect() as blocker:  # The row in the middle waits for this lock.
        await blocker.exec_driver_sql("set local idle_in_transaction_session_timeout = 0")
        await blocker.exec_driver_sql("select from ledger_accounts where owner = 'acme' for update")
        process = await spawn("payout", "import", file, "--yes", lease_seconds=2)
        try:
            await until(lambda: world.sql("select 1 from batches where created > 0"))
        finally:
            process.send_signal(how)
        await until(
            lambda: world.sql(
                "select 1 from batches where status = :is",
                **{"is": "paying" if how == signal.SIGKILL else "cancelled"},
            )
        )
    assert (await finish(process)).status != 0
    assert 1000 <= await payouts(world) <= 2000

    again = (await run_import(file, "--yes", "--json")).json
    assert again["existing"] >= 1000
    assert (again["existing"] + again["created"], await payouts(world)) == (2101, 2101)
    funds = await world.funds("large")
    assert float(funds[1]) == 2100 * (1 + world.app.settings.route("mxn").fee_for(10**7) / 10**7)

    _, first = (await list_batches(world.app)).data
    await world.app.engine.run(first["id"])  # As a worker would.
    assert (await payouts(world), await world.funds("large")) == (2101, funds)
