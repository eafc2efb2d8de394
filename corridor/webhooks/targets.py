"""Where a webhook may go. Whoever can add an endpoint must not thereby reach the network behind Corridor."""

import asyncio
import re
import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from aiohttp.abc import AbstractResolver, ResolveResult
from aiohttp.resolver import ThreadedResolver
from yarl import URL

from corridor.errors import CorridorError
from corridor.settings import Settings
from corridor.text import one_line

Address = IPv4Address | IPv6Address

_SANDBOX = "Corridor Sandbox Network ; January 2027"
_RESOLVE_SECONDS = 10
_NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*(?!(\d+|0x[0-9a-f]*)\.?$)[a-z0-9_-]{1,63}\.?")
_UNICAST = ip_network("2000::/3")
_STANDS_FOR_IPV4 = [ip_network("::ffff:0:0/96"), ip_network("64:ff9b::/96")]  # Mapped, and NAT64.
_ISATAP = (b"\0\0\x5e\xfe", b"\2\0\x5e\xfe")
# What `is_global` lets through, in some or all versions of Python. The first is Azure's host agent.
_SPECIAL = [
    ip_network(each)
    for each in ("168.63.129.16/32", "192.0.0.0/24", "192.88.99.0/24", "2001::/23", "2002::/16", "3fff::/20")
]


class TargetRefused(CorridorError):
    code = "target_refused"


class Targets(AbstractResolver):
    """Also the resolver of the client that posts, which so connects only to addresses that were checked."""

    def __init__(self, settings: Settings, resolver: AbstractResolver | None = None) -> None:
        self._anything_goes = settings.network_passphrase == _SANDBOX
        self._listed = settings.webhooks
        self._resolver = resolver or ThreadedResolver()

    def check(self, typed: str) -> URL:
        """All that can be said without DNS. The client does not ask its resolver about an address."""
        url = _parse(typed)
        host = url.raw_host or ""
        address = _as_address(host)
        if self._trusts(host) or (address and self._lists(address)):
            return url
        if address and not _is_public(address):
            raise TargetRefused(f"{host} is not a public address, nor in `allowed_networks` under [webhooks]")
        if url.scheme != "https":
            raise TargetRefused(
                "the URL must begin with https://, unless its host is listed under [webhooks]"
            )
        return url

    async def admit(self, typed: str) -> str:
        """For a new URL, so that a mistake shows at once. Its name is checked again at each connection."""
        url = self.check(typed)
        host = url.raw_host or ""
        if not (self._trusts(host) or _as_address(host)):
            try:
                async with asyncio.timeout(_RESOLVE_SECONDS):
                    await self.resolve(host, url.port or 0, socket.AF_UNSPEC)
            except OSError:
                raise CorridorError(f"the name {host} cannot be resolved", code="unknown_host") from None
        return str(url)

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found = await self._resolver.resolve(host, port, family)
        addresses = (ip_address(each["host"]) for each in found)
        if not (self._trusts(host) or all(_is_public(each) or self._lists(each) for each in addresses)):
            # Without the address, which would map the private network for whoever asks.
            raise TargetRefused(f"{host} leads to an address that is not public, nor listed under [webhooks]")
        return found

    async def close(self) -> None:
        await self._resolver.close()

    def _trusts(self, host: str) -> bool:
        return self._anything_goes or host.removesuffix(".") in self._listed.allowed_hosts

    def _lists(self, address: Address) -> bool:
        return any(_unwrapped(address) in each for each in self._listed.allowed_networks)


def _parse(typed: str) -> URL:
    try:
        url = URL(one_line(typed, "the URL", most=2000))
        host, usable = url.raw_host or "", url.scheme in ("http", "https") and url.host and url.port
    except ValueError:
        usable = False
    if not usable:
        raise CorridorError("the URL must be like https://example.com/webhooks")
    if url.raw_user or url.raw_password:
        raise CorridorError("the URL may hold no user or password: the signature shows who is calling")
    # A name never ends in a number. The system would read 0x7f.1 or 2130706433 as an address.
    if not (_as_address(host) or (len(host) <= 254 and _NAME.fullmatch(host))):
        raise TargetRefused("the URL's host is neither a name nor an address in its usual spelling")
    return url.with_fragment(None)


def _as_address(host: str) -> Address | None:
    with suppress(ValueError):
        return None if "%" in host else ip_address(host)
    return None


def _unwrapped(address: Address) -> Address:
    return IPv4Address(address.packed[-4:]) if any(address in each for each in _STANDS_FOR_IPV4) else address


def _is_public(address: Address) -> bool:
    address = _unwrapped(address)
    if address.version == 6 and (address not in _UNICAST or address.packed[8:12] in _ISATAP):
        return False
    return address.is_global and not address.is_multicast and not any(address in each for each in _SPECIAL)
