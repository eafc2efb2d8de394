"""People and their roles. A name is never given out again, so the audit log stays true."""

from dataclasses import dataclass, field, replace
from typing import Self

from corridor.api.keys import list_keys
from corridor.app import Corridor
from corridor.errors import CorridorError, NotFound
from corridor.operators.audit import Decision
from corridor.operators.copies import spread_users
from corridor.operators.decisions import Action, commit, commit_everywhere
from corridor.operators.people import Role, list_users, user_name
from corridor.plain import Json
from ledger.batching import Write

_ADD = """
    insert into users (name, password_hash, role)
    select name, password_hash, role from jsonb_populate_recordset(null::users, %s)
"""
_DISABLE = """
    update users u set disabled_at = coalesce(u.disabled_at, now())
    from jsonb_to_recordset(%s) d (name text) where u.name = d.name
"""
_SET_PASSWORD = """
    update users u set password_hash = n.password_hash, password_changes = u.password_changes + 1
    from jsonb_populate_recordset(null::users, %s) n where u.name = n.name
"""
_SET_ROLE = """
    update users u set role = n.role, role_changes = u.role_changes + 1
    from jsonb_populate_recordset(null::users, %s) n where u.name = n.name
"""


@dataclass(frozen=True, kw_only=True)
class AddUser(Action):
    """Without `as_role`, the first two are approvers, and the others operators."""

    action = "user.add"
    role = Role.APPROVER
    proposer_role = Role.OPERATOR  # Or the last approver could never be given a colleague.
    name: str
    password_hash: str = field(repr=False)
    as_role: str | None = None

    async def needs_second_person(self, app: Corridor) -> bool:
        # Or one person could make themselves two. The disabled count, for the same reason.
        return len(await _names(app)) >= 2

    async def prepare(self, app: Corridor) -> Self:
        name, names = user_name(self.name), await _names(app)
        if name in names:
            raise CorridorError(f"there is already a user {name!r}")
        role = _role(self.as_role or (Role.APPROVER if len(names) < 2 else Role.OPERATOR))
        if len(names) < 2 and role is not Role.APPROVER:
            raise CorridorError("the first two users must be approvers, since it can take two to add a third")
        return replace(self, name=name, as_role=role)

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        added = {"name": self.name, "role": (await self.prepare(app)).as_role}
        row = added | {"password_hash": self.password_hash}
        await commit(app, Write(_ADD, row), decision.line(self.name, role=added["role"]))
        await spread_users(app)
        return added


@dataclass(frozen=True, kw_only=True)
class SetRole(Action):
    action = "user.role"
    role = Role.APPROVER
    proposer_role = Role.OPERATOR
    name: str
    as_role: str

    async def prepare(self, app: Corridor) -> Self:
        return replace(self, name=await _known(app, self.name), as_role=_role(self.as_role))

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        if self.name == (decision.approver or decision.person):
            raise CorridorError("nobody changes their own role: an approver must be left")
        changed = {"name": self.name, "role": self.as_role}
        await commit(app, Write(_SET_ROLE, changed), decision.line(self.name, role=self.as_role))
        await spread_users(app)
        return changed


@dataclass(frozen=True, kw_only=True)
class DisableUser(Action):
    """The database revokes their API keys with it."""

    action = "user.disable"
    role = Role.APPROVER
    alone = True  # A stolen password cannot wait.
    name: str

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        if (name := await _known(app, self.name)) == decision.person:
            raise CorridorError("nobody disables themselves: somebody must be left to sign in")
        keys = await live_keys_of(app, name)
        await commit_everywhere(app, Write(_DISABLE, {"name": name}), decision.line(name, revoked_keys=keys))
        return {"name": name, "revoked_keys": keys}


@dataclass(frozen=True, kw_only=True)
class ChangePassword(Action):
    """Of whoever is signed in."""

    action = "user.password"
    role = Role.VIEWER
    alone = True
    password_hash: str = field(repr=False)

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        if decision.person is None:
            raise CorridorError("there are no users: run `corridor user add`")
        row = {"name": decision.person, "password_hash": self.password_hash}
        await commit(app, Write(_SET_PASSWORD, row), decision.line(decision.person))
        await spread_users(app)
        return {"name": decision.person}


async def everybody(app: Corridor) -> list[Json]:
    await spread_users(app)
    return await list_users(app.shards.any_from(app).database)


async def live_keys_of(app: Corridor, typed: str) -> list[str]:
    name = user_name(typed)
    return [
        each["name"] for each in await list_keys(app) if each["person"] == name and not each["revoked_at"]
    ]


def _role(typed: str) -> Role:
    if typed not in list(Role):
        raise CorridorError(f"the role must be one of {', '.join(Role)}")
    return Role(typed)


async def _known(app: Corridor, typed: str) -> str:
    if (name := user_name(typed)) not in await _names(app):
        raise NotFound(f"there is no user {name!r}")
    return name


async def _names(app: Corridor) -> set[str]:
    return {each["name"] for each in await list_users(app.database)}
