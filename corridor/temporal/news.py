"""What Temporal is told, all read from the journal. Beside saga ids, these are all that its history holds.

The `sagas` table is its own outbox: a start, a signal, a cancellation and a ruling each commit with
`announced_at` cleared. A saga that stays overdue is announced again, whatever became of the last word.
"""

from dataclasses import dataclass
from typing import Any

from corridor.saga import Engine
from ledger.batching import query

_LONGEST_SILENCE_SECONDS = 60
_SHORTEST_PAUSE_SECONDS = 0.02  # A saga can be overdue and yet locked by another worker.

# Only the head of each line is looked at, so a backlog waits here and costs nothing.
# Each repeat waits twice as long, or they would slow a Temporal that is merely busy.
_ANNOUNCE = f"""
    with asked as (
        select array(select jsonb_array_elements_text(a -> 'kinds')) as kinds,
               make_interval(secs => (a -> 'overdue')::float8) as overdue
        from (select %s::jsonb) given (a)
    ), head as (
        select due.id from asked, unnest(array[false, true]) line, lateral (
            select id from sagas where queued = line and wake_at <= now() and kind = any(kinds)
            order by wake_at limit 250
        ) due
    ), untold as (
        select id, announced_at is null and token is null as taken_away from sagas, asked
        where id = any(array(select id from head)) and wake_at <= now() and (
            announced_at is null or now() > greatest(wake_at, announced_at) + greatest(
                overdue, least(announced_at - wake_at, interval '{_LONGEST_SILENCE_SECONDS} s')
            )
        ) for no key update of sagas skip locked
    ), told as (
        update sagas s set announced_at = now() from untold where s.id = untold.id
        returning s.id, queued, taken_away
    ) select coalesce(json_object_agg(id, json_build_array(queued, taken_away)), '{{}}')::text from told
"""
_NEXT = """
    select json_build_array(extract(epoch from wake_at - clock_timestamp()), queued)::text from sagas
    where id = (%s::jsonb #>> '{}')::uuid and %s::jsonb ? kind and wake_at is not null
"""


@dataclass(frozen=True)
class News:
    queued: bool
    taken_away: bool  # From whoever drove it, by a cancellation or a drain.


@dataclass(frozen=True)
class Next:
    seconds: float | None  # Until its next turn. None once it is at rest.
    queued: bool


async def take_news(engine: Engine[Any], overdue_seconds: float) -> dict[str, News]:
    asked = {"kinds": engine.claims.kinds, "overdue": overdue_seconds}
    return {saga_id: News(*each) for saga_id, each in (await _ask(engine, _ANNOUNCE, asked)).items()}


async def next_turn(engine: Engine[Any], saga_id: str, *, had_one: bool) -> Next:
    if (found := await _ask(engine, _NEXT, saga_id, engine.claims.kinds)) is None:
        return Next(None, False)
    seconds, queued = found
    return Next(max(seconds, 0 if had_one else _SHORTEST_PAUSE_SECONDS), queued)


async def _ask(engine: Engine[Any], sql: str, *arguments: object) -> Any:
    async with engine.database.connect() as connection:
        await connection.execution_options(isolation_level="AUTOCOMMIT")
        return await query(connection, sql, *arguments)
