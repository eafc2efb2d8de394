"""Horizon's error documents."""

from collections.abc import Collection
from http import HTTPStatus
from typing import Any

from aiohttp import web

from corridor.sandbox.serving import Refusal, reply

# The SDK names itself in the query string when it streams.
_CLIENT_PARAMETERS = ("X-Client-Name", "X-Client-Version", "X-App-Name", "X-App-Version")


class Problem(Refusal):
    """A refusal with a type of its own. Any other takes its type from its status."""

    def __init__(self, kind: str, detail: str, status: int = 400, **extras: Any) -> None:
        super().__init__(detail, status, **extras)
        self.kind = kind


def not_found(what: str) -> Problem:
    return Problem("not_found", f"No such {what} is on this network.", 404)


def invalid(field: str, reason: str) -> Problem:
    return Problem("bad_request", f"Invalid {field}: {reason}.", invalid_field=field, reason=reason)


def allow_parameters(request: web.Request, allowed: Collection[str] = ()) -> None:
    """Refuse any other parameter: ignoring a filter would give an answer that only looks right."""
    for name in request.query:
        if name not in allowed and name not in _CLIENT_PARAMETERS:
            raise invalid(name, "the sandbox does not model this parameter here")


def problem_reply(refusal: Refusal) -> web.Response:
    kind = refusal.kind if isinstance(refusal, Problem) else HTTPStatus(refusal.status).name.lower()
    body = {
        "type": f"https://stellar.org/horizon-errors/{kind}",
        "title": "Resource Missing" if kind == "not_found" else kind.replace("_", " ").title(),
        "status": refusal.status,
        "detail": str(refusal),
    }
    if refusal.extras:
        body["extras"] = refusal.extras
    return reply(body, refusal.status, "application/problem+json")
