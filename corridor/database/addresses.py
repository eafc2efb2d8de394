"""Where the database is: its URL, which may name several servers, of which the writable one is used."""

import re
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from corridor.errors import CorridorError

# A server that vanishes sends no reset. These notice within ten seconds, where the kernel takes
# a quarter of an hour over a request, and two hours over a reply.
_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "4",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "10000",
}
_FOR_SEVERAL = {"target_session_attrs": "read-write", "connect_timeout": "2"}  # For each of them.
_SEVERAL_HOSTS = re.compile(r"[^/]*//(?:[^@]*@)?[^@/?]*,[^@/?]*(?:[/?][^@]*)?")
_ONE_FOR_EACH_HOST = ("host", "hostaddr", "port")


def read_url(url: str) -> URL:
    try:
        if _SEVERAL_HOSTS.fullmatch(url):  # libpq's way to list them, which SQLAlchemy cannot read.
            scheme, _, rest = url.partition("://")
            given = {name: str(value) for name, value in conninfo_to_dict(f"postgresql://{rest}").items()}
            user, password, name = (given.pop(each, None) for each in ("user", "password", "dbname"))
            parsed = URL.create(scheme, user, password, database=name, query=given)
        else:
            parsed = make_url(url)
    except (ArgumentError, ValueError, psycopg.Error):
        parsed = None
    if parsed is None or parsed.get_backend_name() not in ("postgresql", "postgres"):
        raise CorridorError("the database URL is not of the form postgresql://user:password@host/database")
    several = "," in ",".join(parsed.normalized_query.get("host", ()))
    query = {**_DEFAULTS, **(_FOR_SEVERAL if several else {}), **parsed.query}
    return parsed.set(drivername="postgresql+psycopg", query=query)


def beginning_with(reached: psycopg.ConnectionInfo, arguments: dict[str, Any]) -> dict[str, str]:
    """The lists of hosts and ports, turned so that no later connection waits for a server that is gone."""
    lists = {name: str(arguments.get(name) or "").split(",") for name in _ONE_FOR_EACH_HOST}
    lists = {name: values for name, values in lists.items() if len(values) > 1}
    for position in range(len(lists.get("host", ()))):
        if all(values[position] in ("", str(getattr(reached, name))) for name, values in lists.items()):
            return {name: ",".join(values[position:] + values[:position]) for name, values in lists.items()}
    return {}
