"""Nothing here resolves a name or opens a connection."""

from pathlib import Path

import pytest

from corridor.errors import CorridorError
from corridor.sandbox.server import Sandbox
from corridor.settings import TESTNET, Settings
from corridor.webhooks.targets import TargetRefused, Targets

NOT_PUBLIC = """
    127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 10.0.0.1 172.16.0.1 192.168.1.1 100.64.0.1 100.100.100.200
    169.254.169.254 168.63.129.16 192.0.0.192 192.0.2.1 192.88.99.1 198.18.0.1 224.0.0.1 239.1.1.1 240.0.0.1
    255.255.255.255 :: ::1 fe80::1 fec0::1 fd00:ec2::254 ff02::1 ff0e::1 2001:db8::1 3fff::1 ::ffff:127.0.0.1
    ::ffff:a9fe:a9fe ::ffff:0:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1::1
    2001:0:4136:e378:8000:63bf:f5ff:fffe 2606:4700::5efe:10.0.0.1
"""
PUBLIC = ["93.184.216.34", "2606:4700::1", "::ffff:93.184.216.34", "64:ff9b::93.184.216.34"]
ODD = """
    2130706433 0x7f000001 0x7f.1 0X7F.0.0.1 0177.0.0.1 127.1 127.0.0.01 127.0.0.1. 0 1.2.3.4.5 %31%32%37.0.0.1
    \uff11\uff12\uff17.0.0.1 127\u30020\u30020\u30021 [fe80::1%25eth0] a..example 0x
"""


class Names:
    def __init__(self, *addresses):
        self.addresses = addresses

    async def resolve(self, host, port, family):
        if not self.addresses:
            raise OSError("unknown")
        return [{"host": each} for each in self.addresses]


def targets(names=None, network=TESTNET, **listed):
    return Targets(Settings(home=Path(), network_passphrase=network, webhooks=listed), names or Names())


def url_of(address):
    return f"https://[{address}]/" if ":" in address else f"https://{address}/"


async def test_only_public_addresses_pass_whether_typed_or_behind_a_name():
    for address in NOT_PUBLIC.split():
        with pytest.raises(TargetRefused):
            targets().check(url_of(address))
        with pytest.raises(TargetRefused):
            await targets(Names(PUBLIC[0], address)).admit("https://hooks.example/")
    for address in PUBLIC:
        assert await targets().admit(url_of(address))
    assert await targets(Names(*PUBLIC)).admit(" HTTPS://Hooks.example/a?b#c ") == "https://hooks.example/a?b"


async def test_odd_spellings_and_bad_urls_are_refused_before_any_look_up():
    bad = [
        "",
        "hooks.example",
        "ftp://hooks.example",
        "https://",
        "https://a:b@hooks.example",
        "https://[::1",
    ]
    bad += ["https://hooks.example:0", "https://hooks.example:70000", "https://hooks.example/\0"]
    bad += ["https://hooks.example/\ud800", "http://hooks.example", "https://hooks.example/" + "a" * 2000]
    for url in [*bad, *(f"https://{each}/" for each in ODD.split())]:
        with pytest.raises(CorridorError):
            targets(Names(*PUBLIC)).check(url)
    with pytest.raises(CorridorError, match="cannot be resolved"):
        await targets().admit("https://hooks.example")


async def test_a_name_that_turns_private_is_refused_when_the_client_resolves_it():
    names = Names(PUBLIC[0])
    checked = targets(names)
    await checked.admit("https://hooks.example/")
    names.addresses = ["10.0.0.1"]
    with pytest.raises(TargetRefused):
        await checked.resolve("hooks.example", 443)


async def test_the_operator_and_the_sandbox_allow_more():
    listed = {"allowed_hosts": ["Hooks.internal"], "allowed_networks": ["10.1.0.0/16"]}
    for url in ("http://hooks.internal./", "http://10.1.2.3:8080/", "https://[::ffff:10.1.2.3]/"):
        assert await targets(**listed).admit(url)
    assert await targets(Names("192.168.0.1"), **listed).resolve("hooks.internal")
    assert await targets(Names("10.1.0.9"), **listed).admit("https://other.internal/")
    for url in ("https://10.2.0.1/", "https://sub.hooks.internal/"):
        with pytest.raises(TargetRefused):
            await targets(Names("10.2.0.1"), **listed).admit(url)
    assert await targets(network=Sandbox.network_passphrase).admit("http://localhost:9000/")
