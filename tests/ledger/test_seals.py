import asyncio

import pytest
from sqlalchemy import text
from sqlalchemy.exc import IntegrityError

import ledger
from ledger import seals
from tests.ledger.books import deposit, post, scalar

GUARDS = {"ledger_entries": "append_only", "ledger_seals": "append_only", "ledger_accounts": "derived_only"}


@pytest.fixture
async def head(database, monkeypatch):
    """Seven entries under three seals."""
    monkeypatch.setattr(seals, "_ENTRIES_PER_SEAL", 3)
    await post(database, *(deposit(f"d{number}", number) for number in range(1, 8)))
    return await seals.seal(database)


async def faults(database, *tampering, seal=None):
    async with database.begin() as connection:
        for table, guard in GUARDS.items():
            await connection.execute(text(f"alter table {table} disable trigger {guard}"))
        for each in tampering:
            await connection.execute(text(each))
        return [each.detail for each in await ledger.verify(connection, only="seal_broken", seal=seal)]


async def test_an_untouched_journal_verifies_as_it_grows(database, head):
    await post(database, deposit("later", 1))
    assert (head.number, head.last_entry, (await seals.seal(database)).last_entry) == (3, 7, 8)
    assert await faults(database, seal=head.hash) == []


@pytest.mark.parametrize(
    ("tampering", "found"),
    [
        ("update ledger_entries set amounts = '{9,-9}' where id = 5", "entry 5 was changed after seal 2"),
        ("update ledger_entries set reference = 'other' where id = 1", "entry 1 was changed after seal 1"),
        ("update ledger_entries set happened_at = now() where id = 7", "entry 7 was changed after seal 3"),
        ("delete from ledger_entries where id = 7", "entry 7 was removed after seal 3"),
        (
            "update ledger_accounts set owner = 'thief' where owner = 'acme'",
            "entry 1 was changed after seal 1",
        ),
        ("delete from ledger_seals where number = 2", "seal 3 was changed, or does not follow"),
        ("update ledger_seals set entry_ids[1] = 0 where number = 1", "seal 1 was changed"),
    ],
)
async def test_a_change_behind_the_guards_is_found(database, head, tampering, found):
    assert (await faults(database, tampering))[0].startswith(found)


async def test_a_rebuilt_chain_is_found_by_a_hash_kept_elsewhere(database, head):
    await faults(
        database, "update ledger_entries set kind = 'other' where id = 2", "delete from ledger_seals"
    )
    await seals.seal(database)
    assert await faults(database) == []
    assert await faults(database, seal=head.hash) == [
        "no seal has that hash: the chain was cut short or rebuilt"
    ]


async def test_a_seal_waits_for_an_earlier_entry_that_commits_late(database):
    await post(database, deposit("opens the accounts", 1))
    async with database.begin() as slow:
        await ledger.post(slow, [deposit("slow", 1)])
        await scalar(
            database,
            "insert into ledger_entries "
            "values (default, now(), now(), false, 'k', 'tombstone', '', null, '{}', '{}')",
        )
        sealing = asyncio.create_task(seals.seal(database))
        assert (await asyncio.wait([sealing], timeout=0.3))[0] == set()
    assert (await sealing).last_entry == 3
    assert await faults(database) == []


async def test_a_writer_in_flight_goes_under_the_seal_that_closes_its_period(database):
    await post(database, deposit("opens the accounts", 1))
    async with database.begin() as slow:
        await ledger.post(slow, [deposit("slow", 1)])
        sealing = asyncio.create_task(seals.seal(database))
        assert (await asyncio.wait([sealing], timeout=0.3))[0] == set()
    assert (await sealing).last_entry == 2
    assert await faults(database) == []


async def test_sealing_that_is_cut_short_closes_no_period(database, head):
    assert await faults(database, "delete from ledger_seals where number = 3") == []


@pytest.mark.parametrize(
    ("number", "found"),
    [
        (8, "entry 8 was booked into the period that seal 3 had closed"),
        (0, "entry 0 was slipped in before the first entry"),
        (-4, "entry -4 was slipped in before the first entry"),
    ],
)
async def test_an_entry_added_behind_the_guards_is_found_even_once_sealed(database, head, number, found):
    added = f"""
        insert into ledger_entries overriding system value
        select {number}, booked_at, happened_at, false, 'added', kind, reference, null, accounts, amounts
        from ledger_entries where id = 1
    """
    assert await faults(database, "alter table ledger_entries disable trigger user", added) == [found]
    await seals.seal(database)
    assert await faults(database) == [found]


async def test_nothing_can_be_booked_in_a_closed_period(database, head):
    backdated = """
        insert into ledger_entries (
            booked_at, happened_at, simulated, key, kind, reference, accounts, amounts
        )
        select booked_at, booked_at, false, 'late', kind, reference, accounts, amounts
        from ledger_entries limit 1
    """
    with pytest.raises(IntegrityError, match="closed period"):
        await scalar(database, backdated)


async def test_booking_goes_on_when_the_clock_is_put_back_behind_a_seal(database, head):
    await faults(database, "update ledger_seals set closed_at = now() + interval '1 hour'")
    await post(database, deposit("after", 1))
    assert await scalar(database, "select max(booked_at) > now() + interval '50 minutes' from ledger_entries")
