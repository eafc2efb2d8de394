"""Look-ups that many callers make at once, folded into one statement."""

from functools import partial
from typing import Any

from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncEngine

from ledger.batching import Batcher, query


class Lookups:
    def __init__(self, database: AsyncEngine) -> None:
        self._database = database.execution_options(isolation_level="AUTOCOMMIT")
        self._batchers: dict[str, Batcher[object, Any]] = {}

    async def ask(self, sql: str, question: object) -> Any:
        """`sql` is an expression of `q`, the question as jsonb. The answer is its value, as JSON."""
        if sql not in self._batchers:
            self._batchers[sql] = Batcher(partial(self.ask_many, sql))
        return await self._batchers[sql].submit(question)

    async def ask_many(self, sql: str, questions: list[object]) -> list[Any]:
        for_all = f"""
            select json_agg(({sql}) order by n)::text
            from jsonb_array_elements(%s) with ordinality asked (q, n)
        """
        try:
            return await self._query(for_all, questions)
        except DBAPIError as error:
            if not error.connection_invalidated:
                raise
        # That was a connection from before a restart. The pool has dropped them all now.
        return await self._query(for_all, questions)

    async def close(self) -> None:
        for each in self._batchers.values():
            await each.close()

    async def _query(self, sql: str, questions: list[object]) -> list[Any]:
        async with self._database.connect() as connection:
            return await query(connection, sql, questions) or []
