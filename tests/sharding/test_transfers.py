"""One transfer between two servers, with its worker killed or its credit held up at a chosen moment."""

import asyncio

import pytest

from tests.sharding.company import new_company
from tests.waiting import until

pytestmark = [pytest.mark.fleet, pytest.mark.timeout(600)]

ENTRIES = "select kind from ledger_entries where key like '%:transfer.%' order by id"
BALANCE = "select coalesce(-sum(balance) / 1e7, 0) from ledger_accounts where kind = 'available'"
BLOCKED = "select pid from pg_stat_activity where cardinality(pg_blocking_pids(pid)) > 0"


@pytest.fixture
async def company(tmp_path):
    """`acme`, with 500 on the first shard, has asked for 100 to go to `globex` on the second."""
    async with new_company(tmp_path, 2) as company:
        await asyncio.gather(company.customer("acme", 0, "500"), company.customer("globex", 1))
        await company.run("transfer", "create", "--from=acme", "--to=globex", "--amount=100", "--key=k")
        yield company


async def state(company):
    return (await company.sql(0, "select state from transfers"))[0][0]


async def books(company):
    """Each shard's entries for the transfer, and its customer's balance."""
    return [
        ([kind for (kind,) in await company.sql(shard, ENTRIES)], (await company.sql(shard, BALANCE))[0][0])
        for shard in (0, 1)
    ]


async def held_up(wire):
    await until(lambda: asyncio.sleep(0, wire.held))


async def test_workers_are_killed_after_the_debit_and_after_the_credit(company):
    debited, credited = (["transfer.debit"], 400), (["transfer.credit"], 100)
    wire = await company.wire_to(1)
    wire.holds = lambda data: b"transfer.credit" in data
    first = company.start_worker({1: wire})
    await held_up(wire)
    with wire.resetting():
        first.kill()
    assert (await state(company), await books(company)) == ("DEBITED", [debited, ([], 0)])

    async with await company.connect(0) as locking:  # Recording the credit has to wait for this row.
        await locking.execute("select from transfers for update")
        second = company.start_worker()
        ((recording,),) = await until(lambda: company.sql(0, BLOCKED))
        second.kill()
        # Its statement would commit itself once the row is free.
        await company.sql(0, f"select pg_terminate_backend({recording}, 30000)")
    its_session = f"select from pg_stat_activity where pid = {recording}"
    await until(lambda: company.sql(0, its_session), lambda found: not found)
    assert (await state(company), await books(company)) == ("DEBITED", [debited, credited])

    await company.run("worker", "--until-idle")
    assert (await state(company), await books(company)) == ("COMPLETED", [debited, credited])
    assert await company.sql(0, "select type from events where type like 'transfer.%'") == [
        ("transfer.completed",)
    ]
    await company.assert_reconciles()


@pytest.mark.parametrize("held", ["BEGIN", "COMMIT"])
async def test_a_credit_that_arrives_after_its_tombstone_has_no_effect(company, held):
    """Held at its beginning, it meets the tombstone. Held at its end, it is written, and must not count."""
    wire, under_way = await company.wire_to(1), False
    # The last thing that is sent before that word. Other transactions are caught with the credit's.
    cue = {"BEGIN": b"frozen_at is null", "COMMIT": b"transfer.credit"}[held]

    def holds(data):
        nonlocal under_way
        under_way |= cue in data
        return under_way and held.encode() in data

    wire.holds = holds
    worker = company.start_worker({1: wire}, transfer_seconds=1)
    await until(lambda: company.sql(0, "select from saga_steps where status = 'settling'"))
    assert await books(company) == [(["transfer.debit"], 400), ([], 0)]
    wire.holds = None
    await until(lambda: state(company), "COMPENSATED".__eq__)
    returned = [(["transfer.debit", "transfer.returned"], 500), (["tombstone"], 0)]
    assert await books(company) == returned

    wire.let_through()
    if held == "BEGIN":
        await until(lambda: asyncio.sleep(0, b"".join(wire.answers)), lambda said: b'"tombstone"' in said)
    else:
        assert "idle-in-transaction timeout" in company.servers[1].log.read_text()
    await worker.stop()
    assert (await state(company), await books(company)) == ("COMPENSATED", returned)
    await company.assert_reconciles()
