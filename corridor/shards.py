"""Finding the shard that a request is for, and asking all of them. With one shard, this costs nothing.

Nothing here depends on the first shard: each knows its own customers, and they never move.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import structlog
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from corridor.errors import CorridorError, NotFound, TryLater, unknown_customer
from corridor.saga.commits import is_passing

if TYPE_CHECKING:
    from corridor.app import Corridor

log = structlog.get_logger()

Answer = TypeVar("Answer")
Question = Callable[["Corridor"], Awaitable[Answer]]

IDS_PER_SHARD = 10**12  # Numbered rows count up from this times their shard's number: see schema.sql.
QUICK_SECONDS = 3
_PATIENCE_SECONDS = 30
_PROBE_SECONDS = 0.5


class ShardDown(TryLater):
    code = "shard_unavailable"

    def __init__(self, *numbers: int, then: str = "") -> None:
        super().__init__(f"shard {', '.join(map(str, numbers))} cannot be reached{then}")


@dataclass(frozen=True)
class Answers(Generic[Answer]):
    by_shard: dict[int, Answer]
    unreachable: list[int]


class Shards:
    def __init__(self) -> None:
        self.all: list[Corridor] = []
        self._background: set[asyncio.Future[Any]] = set()
        self._homes: dict[str, int] = {}
        self._probes: dict[int, asyncio.Task[None]] = {}  # One for each shard that is down.

    @property
    def first(self) -> "Corridor":
        return self.numbered(0)

    def numbered(self, number: int) -> "Corridor":
        if not 0 <= number < len(self.all):
            raise NotFound(f"there is no shard {number}: they are numbered from 0 to {len(self.all) - 1}")
        if number in self._probes:
            raise ShardDown(number)
        return self.all[number]

    def any_from(self, preferred: "Corridor") -> "Corridor":
        """For what every shard keeps a copy of."""
        return next((each for each in (preferred, *self.all) if each.shard not in self._probes), preferred)

    def of_row(self, row_id: int) -> "Corridor":
        """For a proposal, a break, an event: whatever the database numbers."""
        return self.numbered(min(max(row_id // IDS_PER_SHARD, 0), len(self.all) - 1))

    async def of_customer(self, name: str) -> "Corridor":
        return self.numbered(await self.home_of(name))

    async def home_of(self, name: str) -> int:
        if name not in self._homes:
            shard = await self.having("select true from customers where name = :name", name=name)
            if shard is None:
                raise unknown_customer(name)
            if len(self.all) == 1:
                return 0
            self._homes[name] = shard.shard
        return self._homes[name]

    async def of_saga(self, saga_id: str) -> "Corridor":
        """If none has it, the first, so that the caller says in its own words what is missing."""
        return (
            await self.having("select true from sagas where id = cast(:id as uuid)", id=saga_id) or self.first
        )

    async def having(self, sql: str, **values: object) -> "Corridor | None":
        """The first shard on which `sql` finds something. A lone shard is not asked."""
        if len(self.all) == 1:
            return self.all[0]

        async def has_it(shard: "Corridor") -> "Corridor | None":
            async with shard.database.connect() as connection:
                return shard if await connection.scalar(text(sql), values) else None

        # Those that are not waited for still show which shard is down.
        asked = [self.in_background(self.ask(each, has_it, seconds=QUICK_SECONDS)) for each in self.all]
        down = None
        for answer in asyncio.as_completed(asked):
            try:
                if shard := await answer:
                    return shard
            except ShardDown as error:
                down = error
        if down:
            raise down
        return None

    async def ask(
        self, shard: "Corridor", question: Question[Answer], *, seconds: float | None = _PATIENCE_SECONDS
    ) -> Answer:
        """A shard that fails to answer is not asked again until it is back, so nobody else waits for it."""
        if len(self.all) == 1:
            return await question(shard)
        try:
            return await self._within(seconds, question(self.numbered(shard.shard)))
        except (DBAPIError, TimeoutError) as error:
            if isinstance(error, DBAPIError) and not is_passing(error):
                raise
            if shard.shard not in self._probes:
                log.warning("a shard cannot be reached", shard=shard.shard)
                self._probes[shard.shard] = asyncio.create_task(self._probe(shard))
            raise ShardDown(shard.shard) from error

    async def ask_all(
        self, question: Question[Answer], *, seconds: float | None = _PATIENCE_SECONDS
    ) -> Answers[Answer]:
        """At least one answers, or else this raises."""
        if len(self.all) == 1:
            return Answers({0: await question(self.all[0])}, [])
        asked = (self.ask(each, question, seconds=seconds) for each in self.all)
        answers: Answers[Answer] = Answers({}, [])
        for number, answer in enumerate(await asyncio.gather(*asked, return_exceptions=True)):
            if isinstance(answer, ShardDown):
                answers.unreachable.append(number)
            elif isinstance(answer, BaseException):
                raise answer
            else:
                answers.by_shard[number] = answer
        if not answers.by_shard:
            raise ShardDown(*answers.unreachable)
        return answers

    async def everywhere(self, change: Question[Answer]) -> list[Answer]:
        """For a change that must reach every shard now, or else fail. `change` must bear repeating."""
        answers = await self.ask_all(change)
        if answers.unreachable:
            raise ShardDown(*answers.unreachable, then=": it is done on the others, so do it again later")
        return list(answers.by_shard.values())

    def in_background(self, work: Awaitable[Answer]) -> "asyncio.Future[Answer]":
        """It is cancelled when Corridor is closed, before anything that it uses."""
        self._background.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._background.discard)
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        return task

    async def aclose(self) -> None:
        tasks = [*self._probes.values(), *self._background]
        for each in tasks:
            each.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _within(self, seconds: float | None, work: Awaitable[Answer]) -> Answer:
        """Does not wait for the cancelled work, which takes psycopg ten seconds if its server is silent."""
        task = self.in_background(work)
        try:
            async with asyncio.timeout(seconds):
                return await asyncio.shield(task)
        finally:
            task.cancel()

    async def _probe(self, shard: "Corridor") -> None:
        while True:
            await asyncio.sleep(_PROBE_SECONDS)
            try:
                with suppress(DBAPIError, TimeoutError):
                    await self._within(QUICK_SECONDS, shard.check_database())
                    break
            except CorridorError as error:
                log.error("a shard's database cannot be used", shard=shard.shard, cause=str(error))
                await asyncio.sleep(_PATIENCE_SECONDS)
        del self._probes[shard.shard]
        log.info("a shard is back", shard=shard.shard)
