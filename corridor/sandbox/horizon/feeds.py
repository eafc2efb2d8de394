"""Lists of records, served a page at a time or as a stream of events."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from urllib.parse import urlencode

import orjson
from aiohttp import web

from corridor.sandbox.horizon.problems import invalid
from corridor.sandbox.horizon.resources import links
from corridor.sandbox.network.core import Network
from corridor.sandbox.network.history import LAST_ID, Page
from corridor.sandbox.network.ledgers import LEDGER_STEP
from corridor.sandbox.serving import Json, reply

PAGING = ("cursor", "order", "limit")
STREAM_SECONDS = 55

_MAX_LIMIT = 200

Reader = Callable[[Page], list[Json]]


def base_url(request: web.Request) -> str:
    return f"http://{request.host}"


def hal_reply(body: Json) -> web.Response:
    return reply(body, content_type="application/hal+json")


def wants_stream(request: web.Request) -> bool:
    return "text/event-stream" in request.headers.get("Accept", "")


def parse_number(field: str, text: str, lowest: int, highest: int) -> int:
    if not re.fullmatch("[0-9]{1,19}", text) or not lowest <= int(text) <= highest:
        raise invalid(field, f"must be a whole number from {lowest} to {highest}")
    return int(text)


async def serve_feed(request: web.Request, network: Network, read: Reader, scope: Page) -> web.StreamResponse:
    """Answer with the part of `scope` that the request's parameters select."""
    page = _narrow(scope, request, network)
    if wants_stream(request):
        return await _stream(request, network, read, page)
    records = read(page)
    return hal_reply({"_links": _page_links(request, page, records), "_embedded": {"records": records}})


def _narrow(scope: Page, request: web.Request, network: Network) -> Page:
    page = replace(
        scope,
        descending=_choice(request, "order", "asc", "desc") == "desc",
        limit=parse_number("limit", request.query.get("limit") or str(scope.limit), 1, _MAX_LIMIT),
        include_failed=_choice(request, "include_failed", "true", "false") == "true" or scope.include_failed,
        join_transactions=_choice(request, "join", "transactions") is not None,
    )
    text = request.headers.get("Last-Event-ID") or request.query.get("cursor")
    if not text:
        return page
    cursor = _now(network) if text == "now" else parse_number("cursor", text, 0, LAST_ID)
    if page.descending:
        return replace(page, before=min(page.before, cursor))
    return replace(page, after=max(page.after, cursor))


def _now(network: Network) -> int:
    return (network.latest.sequence + 1) * LEDGER_STEP - 1


def _choice(request: web.Request, field: str, *choices: str) -> str | None:
    value = request.query.get(field) or None
    if value and value not in choices:
        raise invalid(field, f"must be {' or '.join(choices)}")
    return value


def _page_links(request: web.Request, page: Page, records: list[Json]) -> Json:
    def path(cursor: str, order: str) -> str:
        query = {**request.query, "cursor": cursor, "limit": page.limit, "order": order}
        return f"{request.path}?{urlencode(query)}"

    cursor = request.query.get("cursor", "")
    tokens = [record["paging_token"] for record in records] or [cursor]
    return links(
        base_url(request),
        self=path(cursor, page.order),
        next=path(tokens[-1], page.order),
        prev=path(tokens[0], "asc" if page.descending else "desc"),
    )


async def _stream(request: web.Request, network: Network, read: Reader, page: Page) -> web.StreamResponse:
    if page.descending:
        raise invalid("order", "the sandbox streams only in ascending order")
    page = replace(page, limit=_MAX_LIMIT)
    response = web.StreamResponse(
        headers={"Content-Type": "text/event-stream; charset=utf-8", "Cache-Control": "no-cache"}
    )
    with suppress(ConnectionError):
        await response.prepare(request)
        await response.write(b'retry: 1000\nevent: open\ndata: "hello"\n\n')
        with suppress(TimeoutError):
            async with asyncio.timeout(STREAM_SECONDS):
                while True:
                    while records := read(page):
                        await response.write(b"".join(map(_event, records)))
                        page = replace(page, after=int(records[-1]["paging_token"]))
                    # Or else every ledger would go over the same hidden failures again.
                    page = replace(page, after=max(page.after, _now(network)))
                    await network.next_ledger()
        await response.write(b'retry: 10\nevent: close\ndata: "byebye"\n\n')
    return response


def _event(record: Json) -> bytes:
    return b"id: %s\ndata: %s\n\n" % (record["paging_token"].encode(), orjson.dumps(record))
