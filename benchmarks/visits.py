"""What `scale.py` asks for. Each request has a name that means the same in any home with a history."""

import json
import pkgutil
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from importlib import import_module
from typing import Any
from urllib.parse import urlencode
from uuid import uuid4

import aiohttp
from sqlalchemy import Row, text

from benchmarks.history import CUSTOMERS, ORIGINALS
from benchmarks.network import corridor, running
from corridor.api.keys import CreateKey
from corridor.app import Corridor
from corridor.books import statement_page
from corridor.console import pages
from corridor.console.sessions import open_session
from corridor.operators.decisions import decide
from corridor.payouts.views import PayoutFilter, list_payouts
from corridor.plain import Json

Visits = dict[str, str]  # A name, and its path and query in this home.

_PAGE = 20  # Few enough that a short history fills a page too.
_EXAMPLES = """
    select p.id::text as payout, key, p.created_at, input ->> 'reference' as reference,
           (select id::text from sagas where status = 'manual_review' limit 1) as review,
           (select id::text from webhook_endpoints limit 1) as endpoint,
           (select public_id::text from events where saga_id = p.id limit 1) as event,
           split_part(external_order, '/', 2) as order_id,
           (select transaction from movements where reference = input ->> 'reference' limit 1) as transaction
    from payouts p join sagas using (id)
    where outcome = 'delivered' and route = 'mxn' and p.created_at < now() - interval '60 days'
    order by p.created_at desc limit 1
"""
# Filters of the payouts' list that are common one by one, and rare or empty together.
_TOGETHER = [
    {"customer": CUSTOMERS[0], "outcome": "refused"},
    {"customer": CUSTOMERS[0], "outcome": "returned"},
    {"customer": CUSTOMERS[0], "status": "running"},
    {"customer": CUSTOMERS[0], "route": "ngn-direct"},
    {"route": "mxn", "status": "manual_review"},
    {"route": "mxn", "outcome": "cancelled"},
    {"route": "eur", "outcome": "refused"},
    {"route": "eur", "status": "compensated"},
]


@asynccontextmanager
async def signed_in(app: Corridor) -> AsyncIterator[aiohttp.ClientSession]:
    """Starts `corridor serve`, and gives a client that has both a key and a session of the console."""
    key = await decide(app, None, CreateKey(name=uuid4().hex, scopes=["all"]), "a benchmark")
    headers = {"Authorization": f"Bearer {key['key']}", "Cookie": "=".join(await open_session(app, None))}
    async with running(await corridor(app.settings.home, "serve", "--port", 0)) as server:
        url = json.loads(await server.stdout.readline())["url"]
        async with aiohttp.ClientSession(url, headers=headers) as http:
            yield http


async def api_visits(app: Corridor, http: aiohttp.ClientSession) -> Visits:
    """Each GET of the API's description, alone and with each filter in turn."""
    example = await _example(app)
    described = await _get(http, "/openapi.json")
    long_ago = {"{60 days ago}": example.created_at.isoformat()}
    values = {
        "customer": {"{busiest}": CUSTOMERS[0], "{rare}": ORIGINALS},
        "route": {"mxn": "mxn", "{rare}": "ngn-direct"},
        "key": {"{old}": example.key, "{unknown}": "unknown"},
        "type": {"payout.delivered": "payout.delivered", "{none}": "payout.returned"},
        "subject": {"{old}": example.payout},
        **dict.fromkeys(("after", "since", "until", "as_of"), long_ago),
    }
    named = {"customers": CUSTOMERS[0], "payouts": example.payout, "reviews": example.review}
    named |= {"webhooks": example.endpoint, "events": example.event}

    visits = {}
    for template, operations in described["paths"].items():
        resource = template.removeprefix("/v1/").partition("/")[0]
        if "get" not in operations or ("{" in template and resource not in named):
            continue
        path = re.sub("{.*?}", named.get(resource, ""), template)
        options = {
            each["name"]: each for each in operations["get"].get("parameters", ()) if each["in"] == "query"
        }
        always = {
            name: next(iter(values[name].values())) for name in options if options[name].get("required")
        }
        always |= {"limit": str(_PAGE)} if "limit" in options else {}
        for label, query in _queries(template, options, values, described):
            visits[f"{template}?{label}".rstrip("?")] = f"{path}?{urlencode(always | query)}"
        if "until" in options and "cursor" in options:
            page = await _get(http, f"{path}?{urlencode(always | {'until': example.created_at.isoformat()})}")
            if cursor := page["next_cursor"]:
                visits[f"{template}?cursor={{60 days ago}}"] = (
                    f"{path}?{urlencode(always | {'cursor': cursor})}"
                )
    return visits


async def console_visits(app: Corridor) -> Visits:
    """Each page that a history has something for. Downloads are left out: they grow with their content."""
    example = await _example(app)
    day = example.created_at.date().isoformat()
    payouts = await list_payouts(app, PayoutFilter(until=example.created_at), limit=1)
    lines = await statement_page(app, CUSTOMERS[0], until=example.created_at, limit=1)
    searches = {
        name: example._mapping[name] for name in ("payout", "key", "reference", "transaction", "order_id")
    }
    searches |= {"customer": CUSTOMERS[0], "nothing": "nothing"}
    busiest = {"name": CUSTOMERS[0]}
    queries: dict[str, Json] = {
        "/": {f"days={days}": {"days": days} for days in (1, 30, 90)},
        "/search": {f"q={{{name}}}": {"q": typed} for name, typed in searches.items()},
        "/payouts": {
            "customer={busiest}": {"customer": CUSTOMERS[0]},
            "route={rare}": {"route": "ngn-direct"},
            **{f"outcome={each}": {"outcome": each} for each in ("pending", "refused", "returned")},
            "route=eur&outcome=refused": {"route": "eur", "outcome": "refused"},
            "until={60 days ago}": {"until": day},
            "cursor={60 days ago}": {"cursor": payouts.next_cursor},
        },
        "/customer/freeze": {"": busiest},
        "/customer/unfreeze": {"": busiest},
        "/reviews/resolve": {"": {"id": example.review, "as": "write_off"}},
        "/transfers/make": {
            "": {"source": CUSTOMERS[0], "destination": ORIGINALS, "amount": 1, "key": "one"}
        },
        "/customer": {
            "": busiest,
            "until={60 days ago}": busiest | {"until": day},
            "cursor={60 days ago}": busiest | {"cursor": lines.next_cursor},
        },
    }
    ids = {"/payouts/{id}": example.payout, "/reviews/{id}": example.review}

    visits = {}
    for module in pkgutil.iter_modules(pages.__path__, f"{pages.__name__}."):
        for route in import_module(module.name).pages.routes:
            path = route.path.replace("{id}", ids.get(route.path, "{id}"))
            if "GET" in route.methods and not re.search("{|^/exports/|^/people/|^/sign-in", path):
                for label, query in ({"": {}} | queries.get(route.path, {})).items():
                    visits[f"{route.path}?{label}".rstrip("?")] = f"{path}?{urlencode(query)}"
    return visits


async def _example(app: Corridor) -> Row[Any]:
    async with app.database.connect() as connection:
        return (await connection.execute(text(_EXAMPLES))).one()


def _queries(template: str, options: Json, values: Json, described: Json) -> Iterator[tuple[str, Json]]:
    yield "", {}
    for name, option in options.items():
        schema = option["schema"].get("anyOf", [option["schema"]])[0]
        schema = (
            described["components"]["schemas"][schema["$ref"].split("/")[-1]] if "$ref" in schema else schema
        )
        for label, value in ({each: each for each in schema.get("enum", ())} or values.get(name, {})).items():
            yield f"{name}={label}", {name: value}
    if template == "/v1/payouts":
        for query in _TOGETHER:
            yield urlencode(query).replace(CUSTOMERS[0], "{busiest}"), query


async def _get(http: aiohttp.ClientSession, path: str) -> Any:
    async with http.get(path, raise_for_status=True) as reply:
        return await reply.json()
