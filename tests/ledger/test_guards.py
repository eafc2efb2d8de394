"""What PostgreSQL refuses when the Python is bypassed, and what `verify` finds when PostgreSQL is."""

import pytest
from sqlalchemy.exc import IntegrityError

import ledger
from ledger import Account, Kind
from tests.ledger.books import FEES, USDC, available, deposit, move, post, release, reserve, scalar


@pytest.fixture
async def books(database):
    simulated = move("s", Account(Kind.SIM_FAR, USDC), Account(Kind.SIM_SOURCE, USDC), 1, simulated=True)
    await post(
        database, deposit("d", 100), reserve("r", 10), reserve("open", 20), release("c", "r", 10), simulated
    )
    return database


def insert(*postings, closes="null", at="clock_timestamp()"):
    accounts = ", ".join(
        f"coalesce((select id from ledger_accounts where kind = '{kind}'), -1)" for kind, _ in postings
    )
    return f"""
        insert into ledger_entries
            (booked_at, happened_at, simulated, key, kind, reference, closes, accounts, amounts)
        values ({at}, now(), false, 'raw', 'raw', '', {closes}, array[{accounts}]::int[],
                array[{", ".join(str(amount) for _, amount in postings)}]::bigint[])
    """


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        (insert(("treasury", 5), ("available", -4)), "is unbalanced"),
        (insert(("treasury", 5)), "is unbalanced"),
        (insert(), "entry_has_postings"),
        (insert(("treasury", 5), ("nowhere", -5)), "unknown account|is unbalanced"),
        (insert(("available", 81), ("treasury", -81)), "overdraws a customer"),
        (insert(("sim:far", 5), ("available", -5)), "mixes simulated and real"),
        (insert(("hold", 10), ("available", -10)), "without closing it"),
        (insert(("hold", 10), ("available", -10), closes="'nothing'"), "without closing it"),
        (insert(("hold", 10), ("available", -10), closes="'open'"), "without closing it whole"),
        (insert(("treasury", 5), ("available", -5), at="'infinity'"), "booked_at"),
        (insert(("hold", 10), ("available", -10), closes="'r'"), "hold_closes_once"),
        (insert(("treasury", 5), ("available", -5), at="'2020-01-01'"), "booked_at"),
        ("update ledger_entries set kind = 'other'", "is refused"),
        ("delete from ledger_entries", "is refused"),
        ("truncate ledger_entries", "is refused"),
        ("update ledger_postings set amount = 1", "is refused"),
        ("delete from ledger_postings", "is refused"),
        ("insert into ledger_postings values (now(), 1, 1, 1, 1)", "is refused"),
        ("update ledger_accounts set balance = 0", "is refused"),
        ("delete from ledger_accounts", "is refused"),
        (
            "insert into ledger_accounts (kind, owner, asset, balance) values ('available', 'x', 'XLM', -5)",
            "is refused",
        ),
    ],
    ids=range(21),
)
async def test_the_database_refuses(books, sql, cause):
    with pytest.raises(IntegrityError, match=cause):
        await scalar(books, sql)


async def test_the_database_takes_a_sound_entry_from_anyone(books):
    await scalar(books, insert(("treasury", 5), ("available", -5)))
    async with books.connect() as connection:
        assert await ledger.balance(connection, available()) == 85
        assert await ledger.verify(connection) == []


@pytest.mark.parametrize(
    ("table", "change", "found"),
    [
        ("ledger_accounts", "balance = balance + 1 where kind = 'treasury'", {"balance_differs"}),
        ("ledger_accounts", "balance = 1 where kind = 'available'", {"balance_differs", "overdrawn"}),
        ("ledger_postings", "balance = 0 where amount = 100", {"running_balance_differs"}),
        ("ledger_entries", "amounts = '{100,-99}' where key = 'd'", {"unbalanced_entry", "posting_differs"}),
        ("ledger_entries", "amounts = '{99,-99}' where key = 'd'", {"posting_differs"}),
        ("ledger_entries", "simulated = false", {"mixed_entry"}),
        ("ledger_entries", "closes = 'open' where key = 'c'", {"hold_differs"}),
    ],
)
async def test_verify_finds_a_change_made_behind_the_guards(books, table, change, found):
    await scalar(books, f"alter table {table} disable trigger user")
    await scalar(books, f"update {table} set {change}")
    async with books.connect() as connection:
        assert {each.kind for each in await ledger.verify(connection)} == found


async def test_verify_finds_an_unbacked_credit(books):
    await post(books, move("gift", FEES, available(), 5))
    async with books.connect() as connection:
        assert [each.kind for each in await ledger.verify(connection)] == ["not_covered"]
