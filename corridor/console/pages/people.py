"""The people who can sign in, and one's own account."""

import asyncio
from typing import Any

from starlette.responses import Response

from corridor.console.confirming import Question, confirmed, onward
from corridor.console.pages.signing_in import credentials_of
from corridor.console.visits import Pages, Visit, go_to, refusal
from corridor.errors import CorridorError
from corridor.operators.decisions import decide, role_for
from corridor.operators.people import Role, hash_password
from corridor.operators.users import AddUser, ChangePassword, DisableUser, SetRole, everybody, live_keys_of

pages = Pages()


@pages.get("/people")
async def people(visit: Visit) -> Response:
    return await _people(visit)


@pages.post("/people")
async def add(visit: Visit) -> Response:
    visit.require(await _managing_role(visit))
    try:
        action = AddUser(
            name=visit.typed("name"), password_hash=await _new_hash(visit), as_role=visit.typed("role")
        )
        result = await decide(visit.app, visit.who, action, visit.typed("reason"), key=visit.once)
    except CorridorError as error:
        return await _people(visit, **refusal(error))
    return onward(result, "/people" if visit.who.name else "/sign-in")


@confirmed(pages, "/people/role")
async def set_role(visit: Visit) -> Question:
    name, role = visit.asked("name") or "", visit.asked("role") or ""
    return Question(
        action=SetRole(name=name, as_role=role),
        title=f"Give {name} the role {role}",
        explanation="It holds at once, also where they are signed in.",
        button="Change the role",
        back="/people",
    )


@confirmed(pages, "/people/disable")
async def disable(visit: Visit) -> Question:
    name = visit.asked("name") or ""
    visit.require(DisableUser.role)
    keys = await live_keys_of(visit.app, name)
    return Question(
        action=DisableUser(name=name),
        title=f"Disable {name}",
        explanation="This is for good. They are signed out, and their open proposals lapse."
        + (
            " Their API keys are revoked, so first give a new key to each program that must go on."
            if keys
            else ""
        ),
        facts={"Live API keys": ", ".join(keys)} if keys else {},
        button="Disable",
        back="/people",
        grave=True,
    )


@pages.get("/account")
async def account(visit: Visit) -> Response:
    return await visit.show("account.html")


@pages.post("/account", role=Role.VIEWER)
async def change_password(visit: Visit) -> Response:
    """It takes the present one, or whoever found the browser open could keep the account."""
    try:
        credentials = await credentials_of(visit, visit.who.name or "", visit.typed("present"))
        action = ChangePassword(password_hash=await _new_hash(visit))
        await decide(visit.app, credentials, action, "a new password")
    except CorridorError as error:
        return await visit.show("account.html", **refusal(error))
    return go_to("/sign-in", done="password")


async def _people(visit: Visit, **refused: Any) -> Response:
    users, manages = await everybody(visit.app), visit.may(await _managing_role(visit))
    return await visit.show("people.html", users=users, manages=manages, roles=list(Role), **refused)


async def _managing_role(visit: Visit) -> Role:
    """What it takes to ask for a new user or another role."""
    return await role_for(visit.app.shards.any_from(visit.app), AddUser(name="", password_hash=""))


async def _new_hash(visit: Visit) -> str:
    if visit.typed("password") != visit.typed("again"):
        raise CorridorError("the two passwords differ")
    # From the form's random key, so that a second click is the same request.
    salt = visit.app.identities.digest("salt", visit.once)[:16]
    return await asyncio.to_thread(hash_password, visit.typed("password"), salt=salt)
