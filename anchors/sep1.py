"""SEP-1: finding an anchor's servers and signing key from its home domain."""

import tomllib
from dataclasses import dataclass

from yarl import URL

from anchors.interface import Refused, Unavailable
from anchors.transport import Transport, is_loopback

_MOST_BYTES = 102_400
_MOST_DOTS_IN_A_LINE = 200  # tomllib needs memory by the square of a dotted key's length.


@dataclass(frozen=True)
class Endpoints:
    signing_key: str
    login: URL
    orders: URL
    customers: URL | None
    quotes: URL | None
    transfers: URL | None  # Serves SEP-12 too, if it is served and `customers` is None.


async def discover(
    transport: Transport, home_domain: str, network_passphrase: str, pinned_key: str | None, orders_key: str
) -> Endpoints:
    """`orders_key` is the name under which the protocol's own server is published."""
    home = URL(f"https://{home_domain}/.well-known/stellar.toml")
    local = is_loopback(home)
    reply = await transport.send("reading stellar.toml", "GET", home.with_scheme("http") if local else home)
    text = reply.content()
    if len(text) > _MOST_BYTES or any(line.count(b".") > _MOST_DOTS_IN_A_LINE for line in text.split(b"\n")):
        raise Unavailable(f"the stellar.toml of {transport.name} is too large to read")
    try:
        published = tomllib.loads(text.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise Unavailable(f"the stellar.toml of {transport.name} is not valid TOML") from error
    return read_endpoints(published, transport.name, network_passphrase, pinned_key, orders_key, local=local)


def read_endpoints(
    published: dict[str, object],
    name: str,
    network_passphrase: str,
    pinned_key: str | None,
    orders_key: str,
    *,
    local: bool,
) -> Endpoints:
    def value(key: str) -> str:
        if isinstance(found := published.get(key), str):
            return found
        raise Refused(f"the stellar.toml of {name} has no {key}")

    def server(key: str) -> URL:
        try:
            url = URL(value(key).rstrip("/"))
        except ValueError:
            url = URL()
        # Only an anchor on this machine may point at this machine, or do without TLS.
        if not (local if is_loopback(url) else url.scheme == "https"):
            raise Refused(f"{key} in the stellar.toml of {name} is not a remote https address")
        return url

    def if_any(key: str) -> URL | None:
        return server(key) if published.get(key) else None

    if published.get("NETWORK_PASSPHRASE", network_passphrase) != network_passphrase:
        raise Refused(f"{name} is on another Stellar network")
    if pinned_key not in (None, value("SIGNING_KEY")):
        raise Refused(f"{name} publishes a signing key other than the pinned one")
    return Endpoints(
        signing_key=value("SIGNING_KEY"),
        login=server("WEB_AUTH_ENDPOINT"),
        orders=server(orders_key),
        customers=if_any("KYC_SERVER"),
        quotes=if_any("ANCHOR_QUOTE_SERVER"),
        transfers=None if published.get("KYC_SERVER") else if_any("TRANSFER_SERVER"),
    )
