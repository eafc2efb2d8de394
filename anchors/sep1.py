"""SEP-1: finding an anchor's servers and signing key from its home domain."""

import tomllib
from dataclasses import dataclass

from yarl import URL

from anchors.interface import Refused, Unavailable
from anchors.transport import Transport, is_loopback


@dataclass(frozen=True)
class Endpoints:
    signing_key: str
    login: URL
    customers: URL
    orders: URL


async def discover(
    transport: Transport, home_domain: str, network_passphrase: str, pinned_key: str | None
) -> Endpoints:
    home = URL(f"https://{home_domain}/.well-known/stellar.toml")
    local = is_loopback(home)
    reply = await transport.send("reading stellar.toml", "GET", home.with_scheme("http") if local else home)
    try:
        published = tomllib.loads(reply.content().decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise Unavailable(f"the stellar.toml of {transport.name} is not valid TOML") from error
    return read_endpoints(published, transport.name, network_passphrase, pinned_key, local=local)


def read_endpoints(
    published: dict[str, object], name: str, network_passphrase: str, pinned_key: str | None, *, local: bool
) -> Endpoints:
    def value(*keys: str) -> str:
        for key in keys:
            if isinstance(found := published.get(key), str):
                return found
        raise Refused(f"the stellar.toml of {name} has no {keys[0]}")

    def server(*keys: str) -> URL:
        try:
            url = URL(value(*keys).rstrip("/"))
        except ValueError:
            url = URL()
        # Only an anchor on this machine may point at this machine, or do without TLS.
        if not (local if is_loopback(url) else url.scheme == "https"):
            raise Refused(f"{keys[0]} in the stellar.toml of {name} is not a remote https address")
        return url

    if published.get("NETWORK_PASSPHRASE", network_passphrase) != network_passphrase:
        raise Refused(f"{name} is on another Stellar network")
    if pinned_key not in (None, value("SIGNING_KEY")):
        raise Refused(f"{name} publishes a signing key other than the pinned one")
    return Endpoints(
        signing_key=value("SIGNING_KEY"),
        login=server("WEB_AUTH_ENDPOINT"),
        customers=server("KYC_SERVER", "TRANSFER_SERVER"),
        orders=server("DIRECT_PAYMENT_SERVER"),
    )
