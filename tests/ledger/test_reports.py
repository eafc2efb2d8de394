from datetime import UTC, datetime

import ledger
from tests.ledger.books import TREASURY, available, balance, deposit, hold, post, reserve, scalar, settle


async def test_the_books_can_be_read_as_they_stood(database):
    happened = datetime(2020, 5, 1, tzinfo=UTC)
    before = await scalar(database, "select clock_timestamp()")
    await post(database, deposit("d", 100, happened_at=happened), reserve("r", 30))
    between = await scalar(database, "select clock_timestamp()")
    await post(database, settle("s", "r", 30), deposit("e", 5))

    assert [await balance(database, available(), at) for at in (before, between, None)] == [0, 70, 75]
    async with database.connect() as connection:
        whole = [line async for line in ledger.statement(connection, available())]
        early = [line async for line in ledger.statement(connection, available(), until=between)]
        late = [line async for line in ledger.statement(connection, available(), after=between)]
        then, now = await ledger.trial_balance(connection, at=between), await ledger.trial_balance(connection)

    assert [(line.amount, line.balance) for line in whole] == [(100, 100), (-30, 70), (5, 75)]
    assert (early, late) == (whole[:2], whole[2:])
    assert whole[0].happened_at == happened
    assert before < whole[0].booked_at < between
    assert {each.account: (each.debit, each.credit) for each in then} == {
        TREASURY: (100, 0),
        available(): (0, 70),
        hold(): (0, 30),
    }
    assert {each.account: (each.debit, each.credit) for each in now} == {
        TREASURY: (75, 0),
        available(): (0, 75),
    }
