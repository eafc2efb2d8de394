"""Templates, and how amounts, times and states are written in them. All that goes into one is escaped."""

import hashlib
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from corridor.app import Corridor
from corridor.console import words
from corridor.console.queues import MOST_COUNTED
from corridor.console.sessions import is_sandbox
from corridor.reconciling.report import age
from corridor.settings import PUBLIC_NETWORK, TESTNET

STATIC = Path(__file__).with_name("static")

_EXPLORERS = {PUBLIC_NETWORK: "public", TESTNET: "testnet"}


def render(template: str, values: Mapping[str, object]) -> str:
    return _templates().get_template(template).render(values)


def money(amount: str | Decimal) -> str:
    """Never rounded: it has two decimal places, or as many more as it needs."""
    whole, _, fraction = f"{Decimal(amount):,f}".partition(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"


def address(path: str, **fields: object) -> str:
    query = urlencode({name: value for name, value in fields.items() if value is not None}, doseq=True)
    return f"{path}{'&' if '?' in path else '?'}{query}" if query else path


def explorer_link(app: Corridor, transaction: str) -> str | None:
    """Never to a Horizon other than the sandbox's: its address may hold a key."""
    if network := _EXPLORERS.get(app.settings.network_passphrase or ""):
        return f"https://stellar.expert/explorer/{network}/tx/{transaction}"
    if is_sandbox(app) and app.settings.horizon_url:
        return f"{app.settings.horizon_url.rstrip('/')}/transactions/{transaction}"
    return None


def _sentence(text: str) -> Markup:
    """A message as the commands print it, with a capital, a full stop, short amounts, and `this` as code."""
    text = re.sub(r"(?<![\w.])[0-9]+\.[0-9]{7}(?= )", lambda amount: money(amount[0]), text)
    parts = (text[:1].upper() + text[1:] + ("" if text.endswith((".", "?", "!")) else ".")).split("`")
    return Markup().join(Markup("<code>%s</code>") % it if at % 2 else it for at, it in enumerate(parts))


def _time(at: datetime, pattern: str = "%d %b %Y, %H:%M") -> Markup:
    at = at.astimezone(UTC)
    shown = (
        at.isoformat(),
        f"{at:%Y-%m-%d %H:%M:%S} UTC",
        at.strftime(pattern).removeprefix("0" * pattern.startswith("%d")),
    )
    return Markup('<time datetime="%s" title="%s">%s</time>') % shown


@cache
def _static(name: str) -> str:
    return f"/static/{name}?v={hashlib.sha256((STATIC / name).read_bytes()).hexdigest()[:12]}"


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("corridor.console"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {
        "money": money,
        "number": "{:,}".format,
        "time": _time,
        "age": lambda seconds: age(max(int(seconds), 0)),
        "sentence": _sentence,
        "label": words.label,
    }
    templates.globals |= {
        "address": address,
        "explorer_link": explorer_link,
        "is_sandbox": is_sandbox,
        "static": _static,
        "words": words,
        "MOST_COUNTED": MOST_COUNTED,
    }
    return templates
