import asyncio
from datetime import datetime

import pytest

import ledger
from ledger import (
    MAX_AMOUNT,
    Account,
    Asset,
    Entry,
    HoldClosed,
    InsufficientFunds,
    InvalidEntry,
    KeyConflict,
    Kind,
    Tombstoned,
)
from tests.ledger.books import (
    FEES,
    TREASURY,
    USDC,
    available,
    balance,
    deposit,
    hold,
    move,
    post,
    release,
    reserve,
    scalar,
    settle,
    someone_waits_for_a_lock,
)
from tests.waiting import until

SIM_FAR, SIM_SOURCE = Account(Kind.SIM_FAR, USDC), Account(Kind.SIM_SOURCE, USDC)


@pytest.mark.parametrize(
    ("cause", "build"),
    [
        ("differ", lambda: Entry("t", key="k", reference="", debit={TREASURY: 2}, credit={FEES: 1})),
        ("differ", lambda: move("k", TREASURY, Account(Kind.FEES, Asset("USDC:GOTHER")), 1)),
        ("whole number", lambda: deposit("k", 1.0)),
        ("whole number", lambda: deposit("k", -1)),
        ("whole number", lambda: deposit("k", MAX_AMOUNT + 1)),
        ("moves nothing", lambda: deposit("k", 0)),
        ("its key", lambda: deposit("", 1)),
        ("both debited and credited", lambda: move("k", FEES, FEES, 1)),
        ("simulated", lambda: move("k", SIM_FAR, FEES, 1, simulated=True)),
        ("simulated", lambda: move("k", SIM_FAR, SIM_SOURCE, 1)),
        ("name the hold", lambda: move("k", hold(), available(), 1)),
        ("time zone", lambda: deposit("k", 1, happened_at=datetime.fromisoformat("2027-01-01"))),
    ],
)
def test_an_entry_that_could_never_be_booked_cannot_be_made(cause, build):
    with pytest.raises(InvalidEntry, match=cause):
        build()


async def test_a_replay_gives_the_first_result_and_other_content_conflicts(database):
    first = await post(database, deposit("k", 5))
    assert await post(database, deposit("k", 5), deposit("k", 5)) == first * 2
    with pytest.raises(KeyConflict):
        await post(database, deposit("k", 6))
    assert await balance(database, available()) == 5


async def test_balances_are_checked_entry_by_entry_and_a_list_is_all_or_nothing(database):
    with pytest.raises(
        InsufficientFunds, match=r"acme has 0\.0000001 USDC available, and 0\.0000005 is needed"
    ):
        await post(database, deposit("a", 1), reserve("r", 5), deposit("b", 10))
    assert await scalar(database, "select count(*) from ledger_entries") == 0
    await post(database, deposit("a", 1), deposit("b", 10), reserve("r", 5))
    assert await balance(database, hold()) == 5


async def test_a_rolled_back_caller_books_nothing(database):
    async with database.connect() as connection:
        await ledger.post(connection, [deposit("k", 5)])
        await connection.rollback()
    assert await balance(database, available()) == 0


async def test_a_balance_can_grow_past_64_bits(database):
    await post(database, *(deposit(f"k{n}", MAX_AMOUNT) for n in range(3)))
    await post(database, reserve("r", 1))
    assert await balance(database, available()) == 3 * MAX_AMOUNT - 1


async def test_two_settlements_of_one_hold_race_its_release(database):
    await post(database, deposit("d", 1000), reserve("other", 500))
    for n in range(10):
        await post(database, reserve(f"r{n}", 10))
        racers = [settle(f"a{n}", f"r{n}", 10), settle(f"b{n}", f"r{n}", 10), release(f"c{n}", f"r{n}", 10)]
        results = await asyncio.gather(
            *(post(database, each) for each in racers[n % 3 :] + racers[: n % 3]), return_exceptions=True
        )
        assert sorted(type(each).__name__ for each in results) == [HoldClosed.__name__] * 2 + ["list"]
        assert await balance(database, hold()) == 500


@pytest.mark.parametrize(
    "closing", [release("c", "r", 9), release("c", "nothing", 10), release("c", "d", 10)]
)
async def test_a_hold_is_closed_whole_or_not_at_all(database, closing):
    await post(database, deposit("d", 100), reserve("r", 10), reserve("s", 10))
    with pytest.raises(InvalidEntry, match="exactly"):
        await post(database, closing)


async def test_a_tombstoned_key_has_no_effect_and_a_used_key_is_found(database):
    (booked,) = await post(database, deposit("used", 5))
    async with database.begin() as connection:
        assert await ledger.tombstone(connection, "used") == booked
        assert await ledger.tombstone(connection, "late") is None
        assert await ledger.tombstone(connection, "late") is None
    with pytest.raises(Tombstoned):
        await post(database, deposit("late", 7))
    assert await balance(database, available()) == 5


async def test_an_entry_that_races_its_tombstone_loses_cleanly(database):
    async with database.begin() as connection:
        await ledger.tombstone(connection, "late")
        late = asyncio.create_task(post(database, deposit("late", 7)))
        await until(lambda: someone_waits_for_a_lock(database))
    with pytest.raises(Tombstoned):
        await late


async def test_a_race_for_one_key_on_other_accounts_is_a_conflict(database):
    async with database.begin() as connection:
        await ledger.post(connection, [deposit("k", 7)])
        other = asyncio.create_task(post(database, move("k", Account(Kind.LOSSES, USDC), FEES, 7)))
        await until(lambda: someone_waits_for_a_lock(database))
    with pytest.raises(KeyConflict):
        await other


async def test_writers_that_name_accounts_in_opposite_orders_do_not_deadlock(database):
    names = [f"c{n}" for n in range(20)]

    async def write(number):
        order = names if number % 2 else names[::-1]
        await post(
            database,
            *(
                move(f"{number}{name}", Account(Kind.ANCHOR, USDC, name), available(name), 1)
                for name in order
            ),
        )

    await asyncio.gather(*map(write, range(16)))
    assert await balance(database, available("c7")) == 16
