"""What every request passes before its page sees it: its session, its role, its size and its form's token."""

import hmac
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

import structlog
from sqlalchemy.exc import OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from starlette.convertors import IntegerConvertor, register_url_convertor
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from bridge import BridgeError
from corridor.api.guard import read_body
from corridor.app import Corridor
from corridor.console import sessions
from corridor.console.queues import count_queues
from corridor.console.rendering import address, render
from corridor.console.sessions import Person
from corridor.errors import Conflict, CorridorError, NotAllowed, NotFound, TooLarge, TryLater
from corridor.explaining import explain
from corridor.operators.people import Role, Vouched
from corridor.operators.throttle import Throttled
from corridor.text import one_line

log = structlog.get_logger()

MOST_BYTES = 64_000
PAGE_SIZE = 50
SIGN_IN_COOKIE = "__Host-corridor-sign-in"  # What the token is bound to while there is no session.

_MOST_FIELDS = 200
_STATUSES: dict[type[Exception], int] = {
    Throttled: 429,
    NotAllowed: 403,
    NotFound: 404,
    Conflict: 409,
    TooLarge: 413,
    TryLater: 503,
    BridgeError: 503,
    OperationalError: 503,
}


class _RowNumber(IntegerConvertor):
    regex = "[0-9]{1,18}"  # What a bigint can hold.


register_url_convertor("number", _RowNumber())


class Visit:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.app: Corridor = request.app.state.corridor
        self.path: dict[str, Any] = request.path_params
        self.session = request.cookies.get(sessions.COOKIE, "")
        self.browser = request.cookies.get(SIGN_IN_COOKIE, "")
        self.person: Person | None = None
        self.form = FormData()

    @property
    def who(self) -> Vouched:
        if self.person is None:
            raise NotAllowed("this needs a person to sign in")
        return self.person.vouched

    @property
    def token(self) -> str:
        """Another site can have a browser send our cookies, but cannot read this."""
        return self.app.identities.digest("form", self.session if self.person else self.browser).hex()

    @property
    def once(self) -> str:
        """Each form that is shown has a key of its own, so sending it twice does it once."""
        return f"console {one_line(self.typed('once'), 'the key of the form', most=64)}"

    @property
    def paging(self) -> dict[str, Any]:
        return {"limit": PAGE_SIZE, "cursor": self.asked("cursor", most=1000)}

    @property
    def period(self) -> dict[str, Any]:
        """From the start of one day through the end of another, in UTC."""
        first, last = self._day("from"), self._day("until")
        return {
            "after": first and datetime.combine(first, time.min, UTC) - timedelta(microseconds=1),
            "until": last and datetime.combine(last, time.max, UTC),
        }

    def may(self, role: str) -> bool:
        return self.person is not None and self.person.role.covers(Role(role))

    def require(self, role: Role) -> None:
        if self.person is not None:
            self.person.role.require(role, self.person.name or "a sandbox's link")

    def asked(self, name: str, *, most: int = 255) -> str | None:
        """From the address. An empty field is one that was left out."""
        value = self.request.query_params.get(name, "").strip()
        return one_line(value, f"the field {name}", most=most) if value else None

    def typed(self, name: str) -> str:
        return next(iter(self.all_typed(name)), "")

    def all_typed(self, name: str) -> list[str]:
        return [each for each in self.form.getlist(name) if isinstance(each, str)]

    def here(self, path: str | None = None, /, **changes: object) -> str:
        """This address, from its first page on, with some fields changed or left out."""
        dropped = {"cursor", "done", *changes}
        kept = [
            each for each in self.request.query_params.multi_items() if each[0] not in dropped and each[1]
        ]
        query = urlencode(kept + [(name, str(value)) for name, value in changes.items() if value is not None])
        return (path or self.request.scope["path"]) + (f"?{query}" if query else "")

    async def show(self, template: str, *, status: int = 200, **values: object) -> Response:
        queues = await count_queues(self.app) if self.person else None
        return self.show_plainly(template, status, queues=queues, **values)

    def show_plainly(self, template: str, status: int, **values: object) -> Response:
        shared = {"visit": self, "once": secrets.token_urlsafe(16), "queues": None, "problem": None}
        return HTMLResponse(render(template, shared | values), status)

    def _day(self, name: str) -> date | None:
        if (typed := self.asked(name)) is None:
            return None
        with suppress(ValueError):
            if (day := date.fromisoformat(typed)).year >= 1970:
                return day
        raise CorridorError(f"{typed[:70]!r} is not a date like 2027-01-31")


Handler = Callable[[Visit], Awaitable[Response]]


class Pages:
    """Looking takes a viewer and sending a form an operator, unless a page says otherwise."""

    def __init__(self) -> None:
        self.routes: list[Route] = []

    def get(self, path: str, role: Role | None = Role.VIEWER) -> Callable[[Handler], Handler]:
        return lambda handler: self._add("GET", path, role, 0, handler)

    def post(
        self, path: str, role: Role | None = Role.OPERATOR, most_bytes: int = MOST_BYTES
    ) -> Callable[[Handler], Handler]:
        return lambda handler: self._add("POST", path, role, most_bytes, handler)

    def _add(self, method: str, path: str, role: Role | None, most_bytes: int, handler: Handler) -> Handler:
        async def guarded(request: Request) -> Response:
            visit = Visit(request)
            try:
                if role is not None:
                    visit.person = await sessions.find_session(visit.app, visit.session)
                    if visit.person is None:
                        return go_to("/sign-in", next=visit.here() if method == "GET" else None)
                    visit.require(role)
                if method == "POST":
                    await _read_form(visit, most_bytes)
                return await handler(visit)
            except Exception as error:
                return _failure(visit, error, path)
            finally:
                await visit.form.close()

        self.routes.append(Route(path, guarded, methods=[method]))
        return handler


def go_to(path: str, **fields: object) -> Response:
    return RedirectResponse(address(path, **fields), 303)


def set_cookie(response: Response, name: str, value: str, seconds: float | None = None) -> None:
    """Not `strict`, or a link to a payout from a ticket would ask to sign in again."""
    age = None if seconds is None else int(seconds)
    response.set_cookie(name, value, age, secure=True, httponly=True, samesite="lax")


def refusal(error: Exception) -> dict[str, Any]:
    """For a form that is shown again. What is a bug, and no refusal, is raised."""
    if (cause := explain(error)) is None:
        raise error
    return {
        "problem": cause,
        "status": next((it for kind, it in _STATUSES.items() if isinstance(error, kind)), 422),
    }


async def no_such_page(request: Request, error: Exception) -> Response:
    visit, status = Visit(request), error.status_code if isinstance(error, HTTPException) else 404
    with suppress(TryLater, OperationalError):
        visit.person = await sessions.find_session(visit.app, visit.session)
    return visit.show_plainly(
        "error.html", status, title=HTTPStatus(status).phrase, problem="there is no such page"
    )


async def _read_form(visit: Visit, most_bytes: int) -> None:
    request = visit.request
    await read_body(request, most_bytes)
    try:
        if request.headers.get("content-type", "").lower().startswith("multipart/"):
            parser = MultiPartParser(request.headers, request.stream(), max_files=1, max_fields=_MOST_FIELDS)
            parser.spool_max_size = most_bytes  # A file names recipients, and must not touch the disk.
            visit.form = await parser.parse()
        else:
            visit.form = await request.form(max_fields=_MOST_FIELDS)
    except (MultiPartException, HTTPException, ValueError):
        raise CorridorError("the form cannot be read") from None
    if not (visit.person or visit.browser):
        raise NotAllowed("the browser kept no cookie: the console needs cookies, and HTTPS")
    if not hmac.compare_digest(visit.typed("token").encode(errors="replace"), visit.token.encode()):
        raise NotAllowed("the form is out of date, or came from another site: load the page again")


def _failure(visit: Visit, error: Exception, route: str) -> Response:
    if isinstance(error, PoolTimeout):
        error = TryLater("the database is busy: try again")
    if explain(error) is None:
        # Only the type: the error's own words may quote a recipient.
        log.error("a page failed", error=type(error).__name__, route=route)
        shown: dict[str, Any] = {
            "status": 500,
            "problem": "Corridor failed. It is safe to send the same form again",
        }
    else:
        shown = refusal(error)
    title = "That cannot be done" if shown["status"] == 422 else HTTPStatus(shown["status"]).phrase
    return visit.show_plainly("error.html", title=title, **shown)
