"""A miniature ledger's accounts and entries."""

from sqlalchemy import text

import ledger
from ledger import Account, Asset, Entry, Kind

USDC = Asset("USDC:GISSUER")
TREASURY, FEES, ANCHOR = (
    Account(Kind.TREASURY, USDC),
    Account(Kind.FEES, USDC),
    Account(Kind.ANCHOR, USDC, "one"),
)


def available(name="acme"):
    return Account(Kind.AVAILABLE, USDC, name)


def hold(name="acme"):
    return Account(Kind.HOLD, USDC, name)


def move(key, debit, credit, amount, **options):
    return Entry("test", key=key, reference="ref", debit={debit: amount}, credit={credit: amount}, **options)


def deposit(key, amount, name="acme", **options):
    return move(key, TREASURY, available(name), amount, **options)


def reserve(key, amount, name="acme"):
    return move(key, available(name), hold(name), amount)


def release(key, held, amount, name="acme"):
    return move(key, hold(name), available(name), amount, closes=held)


def settle(key, held, amount, name="acme"):
    return move(key, hold(name), TREASURY, amount, closes=held)


async def post(database, *entries):
    async with database.begin() as connection:
        return await ledger.post(connection, entries)


async def balance(database, account, at=None):
    async with database.connect() as connection:
        return await ledger.balance(connection, account, at=at)


async def scalar(database, sql):
    async with database.begin() as connection:
        result = await connection.execute(text(sql))
        return result.scalar() if result.returns_rows else None


async def someone_waits_for_a_lock(database):
    sql = "select 1 from pg_stat_activity where wait_event_type = 'Lock' and datname = current_database()"
    return await scalar(database, sql)
