"""Many callers, one round trip: what group commit and shared look-ups are made of."""

import asyncio
import contextvars
import sys
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import Any, Generic, NamedTuple, TypeVar

import orjson
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

Item = TypeVar("Item")
Result = TypeVar("Result")

_SETTINGS = (
    "select json_object_agg(name, current_setting(name))::text from jsonb_array_elements_text(%s) name"
)
_SET = "select count(set_config(key, value, true))::text from jsonb_each_text(%s)"


async def query(connection: AsyncConnection, sql: str, *arguments: object) -> Any:
    """Run a set-based statement. Each `%s` takes one argument as JSON; the answer is one JSON text."""
    result = await connection.exec_driver_sql(sql, tuple(orjson.dumps(each).decode() for each in arguments))
    answer = result.scalar() if result.returns_rows else None
    return orjson.loads(answer) if answer else None


async def run_alone(database: AsyncEngine, sql: str, **values: object) -> Sequence[Any]:
    """As a transaction of its own, in one round trip, so that a process that freezes holds no lock."""
    async with database.connect() as connection:
        await connection.execution_options(isolation_level="AUTOCOMMIT")
        result = await connection.execute(text(sql), values)
        await connection.commit()  # Sends nothing, and raises if a standby has not confirmed it.
        return result.all() if result.returns_rows else []


@asynccontextmanager
async def whole_tables(connection: AsyncConnection) -> AsyncIterator[None]:
    """For statements that read a table from end to end, which the connection may have been told to avoid."""
    wanted = {"enable_seqscan": "on", "enable_hashjoin": "on", "enable_mergejoin": "on", "work_mem": "16MB"}
    before = await query(connection, _SETTINGS, list(wanted))
    await query(connection, _SET, wanted)
    yield  # An error ends the transaction, and these settings with it.
    await query(connection, _SET, before)


class Write(NamedTuple):
    """A row to be written later, in somebody else's transaction.

    `sql` takes a JSON array of such rows, so that a thousand of them cost one statement.
    The writes of one transaction must not depend on each other's order.
    """

    sql: str
    row: dict[str, Any]


async def write_all(connection: AsyncConnection, writes: Iterable[Write]) -> None:
    for sql, rows in gathered(writes):
        await query(connection, sql, rows)


def gathered(writes: Iterable[Write]) -> list[tuple[str, list[dict[str, Any]]]]:
    rows: dict[str, list[dict[str, Any]]] = {}
    for sql, row in writes:
        rows.setdefault(sql, []).append(row)
    return sorted(rows.items())  # One order everywhere, so that tables are locked in one order.


class Batcher(Generic[Item, Result]):
    """Hands whatever is waiting to `flush` in one call. A lone item goes at once, with no delay.

    `flush` answers each item with a result or an exception. It always begins after the items in it
    were submitted, so no caller is given an answer older than its question.
    """

    def __init__(
        self,
        flush: Callable[[list[Item]], Awaitable[Sequence[Result | Exception]]],
        *,
        most: int = 500,
        lanes: int = 1,
    ) -> None:
        self._flush = flush
        self._most = most
        self._lanes = lanes
        self._waiting: deque[tuple[Item, asyncio.Future[Result]]] = deque()
        self._running: dict[object, asyncio.Task[None]] = {}

    def submit(self, item: Item) -> asyncio.Future[Result]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        self._waiting.append((item, future))
        if len(self._running) < self._lanes:
            lane = object()
            # A fresh context, or everybody's log lines would carry the first caller's ids.
            self._running[lane] = loop.create_task(self._drain(lane), context=contextvars.Context())
        return future

    async def close(self) -> None:
        """Give up what has not been answered."""
        tasks = list(self._running.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._running.clear()
        while self._waiting:
            self._waiting.popleft()[1].cancel()

    async def _drain(self, lane: object) -> None:
        try:
            while self._waiting:
                taken = [self._waiting.popleft() for _ in range(min(self._most, len(self._waiting)))]
                if batch := [each for each in taken if not each[1].cancelled()]:
                    await self._answer(batch)
        finally:
            del self._running[lane]

    async def _answer(self, batch: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        try:
            results = await self._flush([item for item, _ in batch])
        except Exception as error:
            results = [error] * len(batch)
        except asyncio.CancelledError:
            for _, future in batch:
                future.cancel()
            raise
        for (_, future), result in zip(batch, results, strict=True):
            if future.cancelled():
                continue
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)


def shared(read: Callable[[list[Item]], Awaitable[Result]]) -> Batcher[Item, Result]:
    """One reading answers all who are waiting, however many. It is told what each of them asked."""

    async def flush(asked: list[Item]) -> list[Result]:
        return [await read(asked)] * len(asked)

    return Batcher(flush, most=sys.maxsize)
