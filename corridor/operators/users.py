"""Adding and disabling people. A name is never given out again, so the audit log stays true."""

from dataclasses import dataclass, field, replace
from typing import Self

from corridor.app import Corridor
from corridor.errors import CorridorError, NotFound
from corridor.operators.audit import Decision
from corridor.operators.decisions import Action, Json, commit
from corridor.operators.people import list_users, user_name
from ledger.batching import Write

_ADD = """
    insert into users (name, password_hash)
    select name, password_hash from jsonb_populate_recordset(null::users, %s)
"""
_DISABLE = """
    update users u set disabled_at = coalesce(u.disabled_at, now())
    from jsonb_to_recordset(%s) d (name text) where u.name = d.name
"""
_SET_PASSWORD = """
    update users u set password_hash = n.password_hash
    from jsonb_populate_recordset(null::users, %s) n where u.name = n.name
"""


@dataclass(frozen=True, kw_only=True)
class AddUser(Action):
    action = "user.add"
    name: str
    password_hash: str = field(repr=False)

    async def needs_second_person(self, app: Corridor) -> bool:
        # Or one person could make themselves two. The disabled count, for the same reason.
        return len(await list_users(app.database)) >= 2

    async def prepare(self, app: Corridor) -> Self:
        if (name := user_name(self.name)) in await _names(app):
            raise CorridorError(f"there is already a user {name!r}")
        return replace(self, name=name)

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        await self.prepare(app)
        await commit(app, Write(_ADD, vars(self)), decision.line(self.name))
        return {"name": self.name}


@dataclass(frozen=True, kw_only=True)
class DisableUser(Action):
    action = "user.disable"
    alone = True  # A stolen password cannot wait.
    name: str

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        if (name := user_name(self.name)) not in await _names(app):
            raise NotFound(f"there is no user {name!r}")
        if name == decision.person:
            raise CorridorError("nobody disables themselves: somebody must be left to sign in")
        await commit(app, Write(_DISABLE, {"name": name}), decision.line(name))
        return {"name": name}


@dataclass(frozen=True, kw_only=True)
class ChangePassword(Action):
    """Of whoever is signed in."""

    action = "user.password"
    alone = True
    password_hash: str = field(repr=False)

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        if decision.person is None:
            raise CorridorError("there are no users: run `corridor user add`")
        row = {"name": decision.person, "password_hash": self.password_hash}
        await commit(app, Write(_SET_PASSWORD, row), decision.line(decision.person))
        return {"name": decision.person}


async def _names(app: Corridor) -> set[str]:
    return {each["name"] for each in await list_users(app.database)}
