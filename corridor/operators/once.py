"""A decision that is sent twice under one key, as by a retry or a double click, is taken once."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import orjson
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from corridor.app import Corridor
from corridor.errors import KeyReused
from corridor.plain import Json

_POLL_SECONDS = 0.05
# Whoever had it for this long has died. Taking over is safe: an action carried out twice is done once.
_CLAIM = """
    insert into answered_requests as first (key, fingerprint) values (:key, :fingerprint)
    on conflict (key) do update set claimed_at = now()
    where first.answer is null and first.fingerprint = :fingerprint
      and first.claimed_at < now() - make_interval(secs => :lease)
    returning true
"""
_READ = "select fingerprint, answer from answered_requests where key = :key"
_ANSWER = "update answered_requests set answer = coalesce(answer, :answer) where key = :key returning answer"
_FORGET = "delete from answered_requests where key = :key and answer is null"


async def once(shard: Corridor, key: str, content: object, act: Callable[[], Awaitable[Json]]) -> Json:
    """Returns the first answer, as JSON values. A refusal is not kept, so the key can be used again."""
    values = {
        "key": shard.identities.digest("answered", key).hex(),
        "fingerprint": shard.identities.digest("content", content).hex(),
        "lease": shard.settings.lease_seconds,
    }
    while True:
        async with shard.database.begin() as connection:
            if await connection.scalar(text(_CLAIM), values):
                break
            first = (await connection.execute(text(_READ), values)).one()
        if first.fingerprint != values["fingerprint"]:
            raise KeyReused("the idempotency key was already used for a different request")
        if first.answer is not None:
            return dict(first.answer)
        await asyncio.sleep(_POLL_SECONDS)
    try:
        result = await act()
        answer = orjson.dumps(result, option=orjson.OPT_UTC_Z).decode()
    except Exception:
        await _forget(shard, values)
        raise
    if all_was_refused(result):
        await _forget(shard, values)
        return dict(orjson.loads(answer))
    async with shard.database.begin() as connection:
        return dict(
            await connection.scalar(text(_ANSWER), values | {"answer": answer}) or orjson.loads(answer)
        )


def all_was_refused(result: Json) -> bool:
    """A decision about many lists its refusals, and raises none."""
    return result.get("resolved") == []


async def _forget(shard: Corridor, values: Json) -> None:
    with suppress(DBAPIError):
        async with shard.database.begin() as connection:
            await connection.execute(text(_FORGET), values)
