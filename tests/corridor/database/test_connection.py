from datetime import UTC, datetime

import pytest
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from corridor.database.clock import Clock
from corridor.database.connection import connect
from corridor.errors import CorridorError
from corridor.saga.commits import is_passing
from tests.ledger.books import scalar


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:p%40,s@one:5432,two:5433/books",
        "postgres://me:p%40,s@/books?host=one,two&port=5432,5433",
        "postgresql+psycopg://me:p%40,s@/books?host=one:5432&host=two:5433",
    ],
)
def test_of_several_hosts_the_writable_one_is_asked_for(url):
    database = connect(url)
    _, arguments = database.dialect.create_connect_args(database.url)
    names = "host", "port", "password", "dbname", "target_session_attrs"
    assert [arguments[each] for each in names] == ["one,two", "5432,5433", "p@,s", "books", "read-write"]


@pytest.mark.parametrize(
    "url",
    [
        "mysql://me:secret@one,two/books",
        "postgresql://me:secret@one:x,two/books",
        "postgresql://one,two/?secret",
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(CorridorError, match=r"^the database URL") as refusal:
        connect(url)
    assert "secret" not in str(refusal.value)


async def test_a_direct_connection_is_set_up_once_and_prepares_its_statements(database):
    async with database.connect() as connection:
        for _ in range(7):
            await connection.execute(text("select 7"))
        assert await connection.scalar(text("select count(*) from pg_prepared_statements")) == 1
        assert not (await connection.get_raw_connection()).driver_connection.pooled


async def test_a_server_that_has_become_read_only_is_left(database):
    await scalar(database, "set default_transaction_read_only = on")
    with pytest.raises(DBAPIError) as failure:
        await scalar(database, "delete from pauses")
    assert is_passing(failure.value)
    await scalar(database, "delete from pauses")


async def test_the_clock_is_the_databases_and_is_seldom_asked_for(database):
    clock = Clock(database)
    before = await scalar(database, "select clock_timestamp()")
    assert before <= await clock.now() <= await scalar(database, "select clock_timestamp()")
    clock.set(datetime(2001, 1, 1, tzinfo=UTC).timestamp())
    assert (await clock.now()).year == 2001
