"""Every refusal as RFC 9457 problem details, with a `code` that does not change."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from anchors import AnchorError, Refused
from bridge import BridgeError
from corridor.errors import Conflict, CorridorError, NotAllowed, NotFound, TooLarge, TryLater
from corridor.explaining import explain
from corridor.payouts.checking import InvalidPayout
from corridor.saga.commits import is_passing
from corridor.saga.failures import printable
from ledger import InsufficientFunds, InvalidAmount, LedgerError

log = structlog.get_logger()

MEDIA_TYPE = "application/problem+json"
_MOST_FAULTS = 100
_STATUSES = {NotFound: 404, Conflict: 409, NotAllowed: 403, TooLarge: 413, TryLater: 503, CorridorError: 422}
_OTHERS: dict[type[Exception], tuple[int, str]] = {
    InsufficientFunds: (422, "insufficient_funds"),
    InvalidAmount: (422, "invalid_amount"),
    LedgerError: (409, "conflict"),
    Refused: (422, "anchor_refused"),
    AnchorError: (503, "unavailable"),
    BridgeError: (503, "unavailable"),
}
_PLACES = {
    "key": "header.Idempotency-Key",
    "name": "body.recipient.name",
    "account": "body.recipient.account",
    "bank_code": "body.recipient.bank_code",
    "recipient_fields": "body.recipient.fields",
    "sender": "body.sender.name",
    "sender_id": "body.sender.id",
    "sender_fields": "body.sender.fields",
}


class Fault(BaseModel):
    at: str = Field(examples=["body.recipient.account"])
    detail: str


class Problem(BaseModel):
    type: str = Field(examples=["urn:corridor:problem:insufficient_funds"])
    title: str = Field(examples=["Insufficient funds"])
    status: int = Field(examples=[422])
    detail: str = Field(examples=["insufficient funds: acme has 5.0000000 USDC available"])
    code: str = Field(examples=["insufficient_funds"], description="What a program should go by.")
    errors: list[Fault] | None = None


class Refusal(Exception):
    """For what only HTTP can get wrong."""

    def __init__(self, status: int, code: str, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.status, self.code, self.headers = status, code, headers


def problem(
    status: int,
    code: str,
    detail: str,
    headers: Mapping[str, str] | None = None,
    errors: Sequence[Fault] = (),
) -> Response:
    body = Problem(
        type=f"urn:corridor:problem:{code}",
        title=code.replace("_", " ").capitalize(),
        status=status,
        detail=printable(detail),
        code=code,
        errors=list(errors) or None,
    )
    headers = ({"retry-after": "1"} if status in (429, 503) else {}) | dict(headers or {})
    return Response(body.model_dump_json(exclude_none=True), status, headers, MEDIA_TYPE)


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {each: {"description": HTTPStatus(each).phrase, "content": content} for each in statuses}


def handle_problems(api: FastAPI) -> None:
    kinds = (
        Refusal,
        ClientDisconnect,
        HTTPException,
        RequestValidationError,
        CorridorError,
        SQLAlchemyError,
        *_OTHERS,
    )
    for kind in (*kinds, Exception):
        api.add_exception_handler(kind, _answer)


async def _answer(request: Request, error: Exception) -> Response:
    match error:
        case Refusal():
            return problem(error.status, error.code, str(error), error.headers)
        case ClientDisconnect():
            return problem(400, "invalid_request", "the body broke off")
        case HTTPException():
            return problem(
                error.status_code, HTTPStatus(error.status_code).name.lower(), error.detail, error.headers
            )
        case RequestValidationError():
            return _invalid(error)
        case InvalidPayout():
            faults = [
                Fault(at=_PLACES.get(name, f"body.{name}"), detail=it) for name, it in error.faults.items()
            ]
            return problem(422, error.code, str(error), errors=faults)
        case CorridorError():
            status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
            return problem(status, error.code, str(error))
    if is_passing(error) or isinstance(error, PoolTimeout):
        return problem(503, "unavailable", "the database cannot be reached: send the same request again")
    for kind, (status, code) in _OTHERS.items():
        if isinstance(error, kind):
            return problem(status, code, str(explain(error)))
    # Only the type: the error's own words may quote a recipient.
    log.error(
        "a request failed",
        error=type(error).__name__,
        route=getattr(request.scope.get("route"), "path", None),
    )
    return problem(500, "internal_error", "Corridor failed. It is safe to send the same request again")


def _invalid(error: RequestValidationError) -> Response:
    found = error.errors()[:_MOST_FAULTS]
    faults = [  # Without the values, which may be personal.
        Fault(at=printable(".".join(str(part)[:70] for part in each["loc"])), detail=printable(each["msg"]))
        for each in found
    ]
    return problem(422, "invalid_request", f"{faults[0].at}: {faults[0].detail}", errors=faults)
