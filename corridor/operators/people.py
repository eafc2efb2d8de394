"""Who somebody is. A name counts only together with its password."""

import asyncio
import re
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache
from typing import Any

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncEngine

from corridor.errors import CorridorError, NotAllowed
from corridor.operators.throttle import Throttle

_PASSWORD_LENGTHS = range(12, 1025)
# Each check takes 64 MB and a core. A flood of them must not take the threads that all else shares.
_CHECKERS = ThreadPoolExecutor(2, "passwords")


class Role(StrEnum):
    """Each may do all that those before it may."""

    VIEWER = "viewer"
    OPERATOR = "operator"
    APPROVER = "approver"

    def covers(self, needed: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(needed)

    def require(self, needed: "Role", name: str) -> None:
        if not self.covers(needed):
            raise NotAllowed(f"this takes the role {needed}, and {name} has the role {self}")


@dataclass(frozen=True)
class Credentials:
    name: str
    password: str = field(repr=False)
    source: str = "command"  # Wrong passwords are counted for each on its own.


@dataclass(frozen=True)
class Vouched:
    """Somebody whom the caller has made sure of: by a console's session, or as the maker of an API key."""

    name: str | None  # None for a key that was made while there were no users.
    via: str


Somebody = Credentials | Vouched | None


def user_name(typed: str) -> str:
    name = typed.strip().lower()
    if not re.fullmatch("[a-z0-9][a-z0-9._@+-]{0,99}", name):
        raise CorridorError("a user's name has up to 100 plain letters, digits and . _ @ + -")
    return name


def hash_password(password: str, *, salt: bytes | None = None) -> str:
    if len(password) not in _PASSWORD_LENGTHS:
        raise CorridorError(
            f"a password must have {_PASSWORD_LENGTHS[0]} to {_PASSWORD_LENGTHS[-1]} characters"
        )
    return PasswordHasher().hash(_as_bytes(password), salt=salt)


async def sign_in(database: AsyncEngine, credentials: Somebody, role: Role = Role.VIEWER) -> str | None:
    """Return the person's name. Until the first user is added, nobody can sign in and nobody need."""
    async with database.connect() as connection:
        if credentials is None or credentials.name is None:
            if await connection.scalar(text("select true from users limit 1")):
                how = f"{credentials.via} is nobody's" if credentials else "give --user, or set CORRIDOR_USER"
                raise NotAllowed(f"this needs a person to sign in: {how}")
            return None
        name = user_name(credentials.name)
        sql = text("select password_hash, role from users where name = :name and disabled_at is null")
        user = (await connection.execute(sql, {"name": name})).one_or_none()
    if isinstance(credentials, Credentials):
        throttle, stored = Throttle(database, name, credentials.source), user.password_hash if user else None
        await throttle.require_open()
        right = await asyncio.wrap_future(_CHECKERS.submit(_matches, stored, credentials.password))
        await throttle.record(right=right)
        if not right:
            raise NotAllowed("the name or the password is wrong, or the user is disabled")
    if user is None:
        raise NotAllowed(f"{name} has been disabled")
    Role(user.role).require(role, name)
    return name


def via_of(credentials: Somebody) -> str | None:
    return credentials.via if isinstance(credentials, Vouched) else None


async def list_users(database: AsyncEngine) -> list[dict[str, Any]]:
    async with database.connect() as connection:
        sql = text("select name, role, created_at, disabled_at from users order by name")
        return [dict(each) for each in (await connection.execute(sql)).mappings()]


def _matches(stored: str | None, password: str) -> bool:
    try:
        # An unknown name takes as long as a known one.
        return PasswordHasher().verify(stored or _nobodys_hash(), _as_bytes(password)) and stored is not None
    except VerificationError:
        return False


@cache
def _nobodys_hash() -> str:
    return PasswordHasher().hash("")


def _as_bytes(password: str) -> bytes:
    return unicodedata.normalize("NFC", password).encode(errors="surrogatepass")
