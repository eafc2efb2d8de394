"""Who a browser is. Every page asks the database, so a session that is ended is ended at once."""

import hashlib
import re
import secrets
from dataclasses import dataclass

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from corridor.app import Corridor
from corridor.errors import NotAllowed
from corridor.operators.copies import spread_users
from corridor.operators.people import Role, Somebody, Vouched, sign_in
from corridor.shards import QUICK_SECONDS, ShardDown

COOKIE = "__Host-corridor"
LINK_PATH = "/sign-in/link"

_VIA = "console"
_LINK_SECONDS = 3600
_SECRET = re.compile(r"([0-9]{1,4})\.[A-Za-z0-9_-]{43}")  # It begins with its shard's number.

_PASSWORD = "sha256(convert_to(password_hash, 'UTF8'))"
_OPEN = f"""
    with expired as (
        delete from console_sessions where digest = any(array(
            select digest from console_sessions where expires_at < now() limit 100 for update skip locked
        ))
    )
    insert into console_sessions (digest, is_link, person, password_digest, expires_at)
    values (:digest, :is_link, :name, (select {_PASSWORD} from users where name = :name),
            now() + make_interval(secs => :seconds))
"""
_FIND = f"""
    select person, role, seen_at < now() - make_interval(secs => :idle / 100) as is_stale,
           (select true from users order by name limit 1) as has_users
    from console_sessions left join users on name = person
    where digest = :digest and is_link = :is_link and expires_at > now()
      and (is_link or seen_at > now() - make_interval(secs => :idle))
      and (person is null or disabled_at is null and password_digest = {_PASSWORD})
"""
_MARK = f"select encode({_PASSWORD}, 'hex') from users where name = :name"
_SEEN = "update console_sessions set seen_at = now() where digest = :digest"
_END = "delete from console_sessions where digest = :digest"
_END_ALL = "delete from console_sessions where person = :name and expires_at > now()"


@dataclass(frozen=True)
class Person:
    name: str | None  # On a sandbox, a link signs in as nobody, who can only look once there are users.
    role: Role

    @property
    def vouched(self) -> Vouched:
        return Vouched(self.name, _VIA)


async def open_session(app: Corridor, user_name: str | None) -> tuple[str, str]:
    """A cookie's name and value, for a user whom the caller has made sure of."""
    return COOKIE, await _open(app, user_name, app.settings.console.session_seconds, is_link=False)


async def session_for(app: Corridor, credentials: Somebody) -> str:
    return (await open_session(app, await _signed_in(app, credentials)))[1]


async def open_link(app: Corridor, user_name: str | None) -> str:
    """The path of a link that signs in once, within the hour."""
    return f"{LINK_PATH}?secret={await _open(app, user_name, _LINK_SECONDS, is_link=True)}"


async def link_for(app: Corridor, credentials: Somebody) -> str:
    return await open_link(app, await _signed_in(app, credentials))


async def use_link(app: Corridor, secret: str) -> str | None:
    """The new session's secret, unless the link is used up."""
    person = await find_session(app, secret, is_link=True)
    if person is None or not await end_session(app, secret):
        return None
    return (await open_session(app, person.name))[1]


async def find_session(app: Corridor, secret: str, *, is_link: bool = False) -> Person | None:
    """None too while its shard is down: signing in again opens one on another."""
    if (shard := _shard_of(app, secret)) is None:
        return None

    async def find(shard: Corridor) -> Person | None:
        async with shard.database.connect() as connection:
            await connection.execution_options(isolation_level="AUTOCOMMIT")
            return await _find(shard, connection, secret, is_link)

    await spread_users(app)
    try:
        return await app.shards.ask(shard, find, seconds=QUICK_SECONDS)
    except ShardDown:
        return None


async def end_session(app: Corridor, secret: str) -> bool:
    if (shard := _shard_of(app, secret)) is None:
        return False
    async with app.shards.numbered(shard.shard).database.begin() as connection:
        return bool((await connection.execute(text(_END), {"digest": _digest(secret)})).rowcount)


async def end_sessions_of(app: Corridor, user_name: str) -> None:
    async def end(shard: Corridor) -> None:
        async with shard.database.begin() as connection:
            await connection.execute(text(_END_ALL), {"name": user_name})

    await app.shards.everywhere(end)


async def password_mark(app: Corridor, user_name: str) -> str:
    """It changes whenever their password does. Empty for a name that nobody has."""
    await spread_users(app)
    async with app.shards.any_from(app).database.connect() as connection:
        return await connection.scalar(text(_MARK), {"name": user_name}) or ""


def is_sandbox(app: Corridor) -> bool:
    return not app.settings.is_public and (app.settings.home / "sandbox").is_dir()


async def _signed_in(app: Corridor, credentials: Somebody) -> str | None:
    await spread_users(app)
    return await sign_in(app.shards.any_from(app).database, credentials)


async def _open(app: Corridor, name: str | None, seconds: float, *, is_link: bool) -> str:
    if name is None and not is_sandbox(app):
        raise NotAllowed("the console needs a user: run `corridor user add`")
    shard = app.shards.any_from(app)
    secret = f"{shard.shard}.{secrets.token_urlsafe(32)}"
    values = {"digest": _digest(secret), "is_link": is_link, "name": name, "seconds": seconds}
    async with shard.database.begin() as connection:
        await connection.execute(text(_OPEN), values)
    return secret


async def _find(app: Corridor, connection: AsyncConnection, secret: str, is_link: bool) -> Person | None:
    values = {"digest": _digest(secret), "is_link": is_link, "idle": float(app.settings.console.idle_seconds)}
    found = (await connection.execute(text(_FIND), values)).one_or_none()
    if found is None:
        return None
    if found.is_stale:
        await connection.execute(text(_SEEN), values)
    if found.person is None:
        return Person(None, Role.VIEWER if found.has_users else Role.APPROVER)
    return Person(found.person, Role(found.role))


def _shard_of(app: Corridor, secret: str) -> Corridor | None:
    parts = _SECRET.fullmatch(secret)
    return app.shards.all[int(parts[1])] if parts and int(parts[1]) < len(app.shards.all) else None


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
