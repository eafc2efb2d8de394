"""Wrong passwords are answered ever more slowly. Each way in counts its own, so one cannot block another."""

import hashlib
import math

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncEngine

from corridor.errors import NotAllowed

FREE_TRIES = 5
_FIRST_SECONDS, _MOST_SECONDS = 30, 15 * 60

_SECONDS_LEFT = "extract(epoch from barred_until - clock_timestamp())::float8"
_READ = f"select {_SECONDS_LEFT} from wrong_passwords where tried = :tried"
_LOCK = f"""
    insert into wrong_passwords as known (tried) values (:tried)
    on conflict (tried) do update set count = known.count returning count, {_SECONDS_LEFT}
"""
_COUNT = """
    update wrong_passwords set count = count + 1, barred_until = now() + make_interval(secs => :seconds)
    where tried = :tried
"""
_CLEAR = "delete from wrong_passwords where tried = :tried"
_FORGET = """
    delete from wrong_passwords where tried = any(array(
        select tried from wrong_passwords where barred_until < now() - interval '1 day'
        limit 100 for update skip locked
    ))
"""


class Throttled(NotAllowed):
    code = "too_many_attempts"


class Throttle:
    """Names that nobody has are counted too, or the answer would tell them apart."""

    def __init__(self, database: AsyncEngine, name: str, source: str) -> None:
        self._database = database
        # A hash, since people do type their password where the name goes.
        self._key = {"tried": hashlib.sha256(f"{name} {source}".encode()).hexdigest()}

    async def require_open(self) -> None:
        async with self._database.connect() as connection:
            _refuse_for(await connection.scalar(text(_READ), self._key) or 0)

    async def record(self, *, right: bool) -> None:
        """Of many guesses at once, only the first few are told how they did."""
        async with self._database.begin() as connection:
            count, seconds_left = (await connection.execute(text(_LOCK), self._key)).one()
            _refuse_for(seconds_left)
            if right:
                await connection.execute(text(_CLEAR), self._key)
                return
            beyond = count + 1 - FREE_TRIES
            seconds = min(_FIRST_SECONDS * 2 ** min(beyond, 10), _MOST_SECONDS) if beyond >= 0 else 0
            await connection.execute(text(_COUNT), self._key | {"seconds": seconds})
            await connection.execute(text(_FORGET))


def _refuse_for(seconds: float) -> None:
    if seconds > 0:
        raise Throttled(f"too many wrong passwords: try again in {math.ceil(seconds)} seconds")
