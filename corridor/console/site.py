"""The console as one application: its pages, its files, and the headers that every reply carries."""

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from corridor.app import Corridor
from corridor.console.pages import (
    approvals,
    audit,
    batches,
    breaks,
    customers,
    exports,
    overview,
    payouts,
    people,
    reviews,
    routes,
    search,
    signing_in,
    transfers,
)
from corridor.console.rendering import STATIC
from corridor.console.visits import no_such_page

_PAGES = (
    *(overview, search, payouts, transfers, batches, customers),
    *(reviews, approvals, breaks),
    *(routes, audit, exports, people, signing_in),
)
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}


def console(app: Corridor) -> ASGIApp:
    site = Starlette(
        routes=[
            *(route for each in _PAGES for route in each.pages.routes),
            Mount("/static", StaticFiles(directory=STATIC)),
        ],
        exception_handlers={HTTPException: no_such_page},
    )
    site.router.redirect_slashes = False  # It would answer with whatever host the request names.
    site.state.corridor = app

    async def with_headers(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                # A file's address changes with its content. A page shows recipients, and is never kept.
                is_file = scope["path"].startswith("/static/") and message["status"] < 400
                kept = "max-age=31536000, immutable" if is_file else "no-store"
                MutableHeaders(scope=message).update(_HEADERS | {"cache-control": kept})
            await send(message)

        await site(scope, receive, send_with_headers)

    return with_headers
