"""Lists, a page at a time. A cursor is the sort key of the last row, so any page costs the same."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from operator import itemgetter
from typing import TYPE_CHECKING, Annotated, Any

import orjson
from pydantic import AwareDatetime, Field, TypeAdapter

from corridor.errors import CorridorError
from corridor.plain import Json
from corridor.shards import ShardDown

if TYPE_CHECKING:
    from corridor.app import Corridor


# What the parts of a sort key can be. A cursor comes from outside, and PostgreSQL must be able to take it.
Time = AwareDatetime
Number = Annotated[int, Field(ge=0, lt=2**63)]
Uuid = Annotated[str, Field(pattern="^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")]
Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]


@dataclass(frozen=True)
class Page:
    data: list[Json]
    next_cursor: str | None
    unreachable_shards: list[int] = field(default_factory=list)  # Their rows are missing.


async def paged(
    app: "Corridor",
    read: Callable[["Corridor", Json | None, int], Awaitable[Sequence[Json]]],
    *,
    key: Mapping[str, Any],
    limit: int,
    cursor: str | None,
    descending: bool = True,
    only: "Corridor | None" = None,
) -> Page:
    """Merge the rows of all shards, or take those of `only`.

    `key` names the fields that order the rows, with their types. `read(shard, last, count)` gives
    the `count` rows that follow the key `last`, in that order.
    """
    last = dict(zip(key, _read_cursor(cursor, tuple(key.values())), strict=True)) if cursor else None
    if only:
        rows, unreachable = list(await read(only, last, limit + 1)), []
    else:
        answers = await app.shards.ask_all(lambda shard: read(shard, last, limit + 1))
        rows, unreachable = [row for each in answers.by_shard.values() for row in each], answers.unreachable
        rows.sort(key=itemgetter(*key), reverse=descending)
    following = None
    if len(rows) > limit:
        following = urlsafe_b64encode(orjson.dumps([rows[limit - 1][name] for name in key])).decode()
    return Page(rows[:limit], following and following.rstrip("="), unreachable)


def whole(page: Page) -> list[Json]:
    """For a caller that cannot say that some rows are missing."""
    if page.unreachable_shards:
        raise ShardDown(*page.unreachable_shards)
    return page.data


async def every_page(read: Callable[..., Awaitable[Page]], size: int = 1000) -> AsyncIterator[list[Json]]:
    """A list to its end, as `whole` gives each page. `read` takes a `limit` and a `cursor`."""
    page = await read(limit=size, cursor=None)
    yield whole(page)
    while page.next_cursor:
        page = await read(limit=size, cursor=page.next_cursor)
        yield whole(page)


def _read_cursor(cursor: str, kinds: tuple[Any, ...]) -> tuple[Any, ...]:
    try:
        return _reader(kinds).validate_json(urlsafe_b64decode(cursor + "=="), strict=True)
    except ValueError:
        raise CorridorError("that is not a cursor of this list", code="invalid_cursor") from None


@cache
def _reader(kinds: tuple[Any, ...]) -> TypeAdapter[tuple[Any, ...]]:
    return TypeAdapter(tuple[*kinds])  # type: ignore[valid-type]  # Made at run time.
