"""API keys. Only a hash is stored, and every request asks the database, so a revocation holds at once."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import text

from corridor.app import Corridor
from corridor.company_rows import MERGES, level_copies
from corridor.errors import Conflict, CorridorError, NotFound
from corridor.operators.audit import Decision
from corridor.operators.decisions import Action, commit
from corridor.operators.people import Vouched
from corridor.plain import Json
from corridor.shards import QUICK_SECONDS
from corridor.text import one_line
from ledger.batching import Batcher, Write

_PRODUCT = ("customers", "recipients", "quotes", "payouts", "transfers", "batches", "webhooks")
_OPERATIONS = ("approvals", "reviews", "pauses", "reconciliation", "screening")
_READ_ONLY = ("routes", "events", "metrics")
_READING = [f"{each}:read" for each in (*_PRODUCT, *_OPERATIONS, *_READ_ONLY) if each != "quotes"]
USUAL_SCOPES = sorted([*_READING, *(f"{each}:write" for each in _PRODUCT)])
SCOPES = sorted([*USUAL_SCOPES, *(f"{each}:write" for each in _OPERATIONS if each != "approvals")])
_SETS = {"read": _READING, "all": SCOPES}

_FIND = """
    select json_build_array(name, scopes, person, revoked_at is not null) from api_keys
    where digest = q #>> '{}'
"""


@dataclass(frozen=True)
class ApiKey:
    name: str
    scopes: frozenset[str]
    person: str | None

    @property
    def vouches_for(self) -> Vouched:
        return Vouched(self.person, via=f"key {self.name}")


class KeyRing:
    def __init__(self, app: Corridor) -> None:
        self._app = app
        self._finds = Batcher(self._find_all)
        app.cleanup.push_async_callback(self._finds.close)

    async def find(self, secret: str) -> ApiKey | None:
        return await self._finds.submit(_digest(secret))

    async def _find_all(self, digests: list[str]) -> list[ApiKey | None]:
        wanted: list[object] = list(set(digests))
        asked = await self._app.shards.ask_all(
            lambda shard: shard.lookups.ask_many(_FIND, wanted), seconds=QUICK_SECONDS
        )
        keys = {}
        for digest, *copies in zip(wanted, *asked.by_shard.values(), strict=True):
            if (known := list(filter(None, copies))) and not any(revoked for *_, revoked in known):
                name, scopes, person, _ = known[0]
                keys[digest] = ApiKey(name, frozenset(scopes), person)
        return [keys.get(each) for each in digests]


@dataclass(frozen=True, kw_only=True)
class CreateKey(Action):
    """One person is enough: whatever the key does is done in that person's name."""

    action = "key.create"
    alone = True
    name: str
    scopes: Sequence[str] = ()

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        name = one_line(self.name, "a key's name", most=100)
        scopes = sorted({scope for each in self.scopes for scope in _SETS.get(each, [each])}) or USUAL_SCOPES
        if unknown := [each for each in scopes if each not in SCOPES]:
            raise CorridorError(
                f"there is no scope {unknown[0][:70]!r}; give read, all, or: {', '.join(SCOPES)}"
            )
        if any(each["name"] == name and not each["revoked_at"] for each in await _stored(app)):
            raise Conflict(f"there is already a key {name!r}: revoke it, or choose another name")
        secret = f"ck_{secrets.token_urlsafe(32)}"
        shown = {"name": name, "hint": secret[-4:], "scopes": scopes, "person": decision.person}
        row = shown | {"digest": _digest(secret), "created_at": await app.engine.now()}
        await commit(app, Write(MERGES["api_keys"], row), decision.line(name, scopes=scopes))
        await level_copies(app)
        return {"key": secret} | shown


@dataclass(frozen=True, kw_only=True)
class RevokeKey(Action):
    action = "key.revoke"
    alone = True
    name: str

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        name, now = one_line(self.name, "a key's name", most=100), await app.engine.now()
        named = [each | {"revoked_at": now} for each in await _stored(app) if each["name"] == name]
        if not named:
            raise NotFound(f"there is no key {name!r}")
        writes = [Write(MERGES["api_keys"], each) for each in named]
        await commit(app, *writes, decision.line(name))
        await app.shards.everywhere(lambda shard: commit(shard, *writes))
        return {"name": name}


async def list_keys(app: Corridor) -> list[Json]:
    return [{name: value for name, value in each.items() if name != "digest"} for each in await _stored(app)]


async def _stored(app: Corridor) -> list[Json]:
    await level_copies(app)
    async with app.shards.any_from(app).database.connect() as connection:
        rows = await connection.execute(text("select * from api_keys order by created_at"))
    return [dict(each) for each in rows.mappings()]


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
