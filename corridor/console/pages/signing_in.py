"""Signing in and out."""

import hmac
import re
import secrets
from typing import Any

from starlette.responses import Response

from corridor.console import sessions
from corridor.console.visits import SIGN_IN_COOKIE, Pages, Visit, go_to, refusal, set_cookie
from corridor.errors import CorridorError, NotAllowed
from corridor.operators.people import Credentials, Role, user_name
from corridor.operators.users import everybody

pages = Pages()

_KNOWN_COOKIE = "__Host-corridor-known"
_KNOWN_SECONDS = 365 * 24 * 3600
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


@pages.get("/sign-in", role=None)
async def form(visit: Visit) -> Response:
    return await _form(visit)


@pages.post("/sign-in", role=None)
async def sign_in(visit: Visit) -> Response:
    try:
        credentials = await credentials_of(visit, visit.typed("name"), visit.typed("password"))
        session = await sessions.session_for(visit.app, credentials)
    except CorridorError as error:
        return await _form(visit, **refusal(error))
    return await _signed_in(visit, session)


@pages.get(sessions.LINK_PATH, role=None)
async def offer_link(visit: Visit) -> Response:
    """Only its button spends it: a chat fetches links to preview them, and any site can send one here."""
    secret = visit.asked("secret") or ""
    if (guest := await sessions.find_session(visit.app, secret, is_link=True)) is None:
        return await _link_is_spent(visit)
    present = await sessions.find_session(visit.app, visit.session)
    return await _for_a_stranger(visit, "link.html", secret=secret, guest=guest, present=present)


@pages.post(sessions.LINK_PATH, role=None)
async def by_link(visit: Visit) -> Response:
    if session := await sessions.use_link(visit.app, visit.typed("secret")):
        return await _signed_in(visit, session)
    return await _link_is_spent(visit)


@pages.post("/sign-out", role=Role.VIEWER)
async def sign_out(visit: Visit) -> Response:
    await sessions.end_session(visit.app, visit.session)
    if visit.typed("everywhere") and visit.who.name:
        await sessions.end_sessions_of(visit.app, visit.who.name)
    response = go_to("/sign-in", done="signed_out")
    set_cookie(response, sessions.COOKIE, "", 0)
    return response


async def credentials_of(visit: Visit, name: str, password: str) -> Credentials:
    """A browser where this person has signed in before counts its own mistakes, so no stranger bars it."""
    name, cookie = user_name(name), visit.request.cookies.get(_KNOWN_COOKIE, "")
    browser = cookie.partition(".")[0]
    is_known = cookie.isascii() and hmac.compare_digest(cookie, await _known(visit, name, browser))
    return Credentials(name, password, f"browser {browser}" if is_known else "web")


async def _known(visit: Visit, name: str, browser: str) -> str:
    """For this password only, or whoever had the old one could have collected cookies to guess with."""
    mark = await sessions.password_mark(visit.app, name)
    return f"{browser}.{visit.app.identities.digest('known browser', name, mark, browser).hex()}"


async def _link_is_spent(visit: Visit) -> Response:
    if await sessions.find_session(visit.app, visit.session):
        return go_to("/")
    used = NotAllowed("this link has been used, or is over an hour old: `corridor user link` makes another")
    return await _form(visit, **refusal(used))


async def _form(visit: Visit, **refused: Any) -> Response:
    return await _for_a_stranger(visit, "sign_in.html", has_users=bool(await everybody(visit.app)), **refused)


async def _for_a_stranger(visit: Visit, template: str, **values: Any) -> Response:
    """With the cookie that its form's token is bound to."""
    visit.browser = (
        visit.browser if visit.browser.isalnum() and visit.browser.isascii() else secrets.token_hex(16)
    )
    response = await visit.show(template, **values)
    set_cookie(response, SIGN_IN_COOKIE, visit.browser)
    return response


async def _signed_in(visit: Visit, session: str) -> Response:
    if await sessions.find_session(visit.app, visit.session):
        await sessions.end_session(visit.app, visit.session)
    wanted = visit.request.query_params.get("next", "")
    response = go_to(wanted if _OWN_PATH.fullmatch(wanted) else "/")
    set_cookie(response, sessions.COOKIE, session, visit.app.settings.console.session_seconds)
    if (person := await sessions.find_session(visit.app, session)) and person.name:
        known = await _known(visit, person.name, secrets.token_hex(16))
        set_cookie(response, _KNOWN_COOKIE, known, _KNOWN_SECONDS)
    return response
