"""Homes on a network that somebody else runs. The world's sandbox stands in for it."""

import json
import signal

import pytest
import stellar_sdk as sdk
from aiohttp import web

from corridor import settings
from corridor.app import open_corridor
from corridor.doctor import examine
from corridor.errors import CorridorError
from corridor.sandbox import demo
from corridor.setup import init_home, open_accounts
from corridor.treasury.actions import Return, TopUp
from corridor.treasury.views import get_move
from tests.world import World, cli, finish, spawn


@pytest.fixture
def home(world, tmp_path, new_database, monkeypatch):
    """A second one, with nothing in it."""
    with new_database(template="template1") as url:
        monkeypatch.setenv("CORRIDOR_DATABASE_URL", url)
        monkeypatch.setenv("CORRIDOR_HOME", str(tmp_path / "second"))
        yield tmp_path / "second"


async def as_public(world):
    horizon = await world.proxy(world.sandbox.horizon_url)

    async def renamed(request, forward):
        reply = await forward()
        reply.body = reply.body.replace(
            world.sandbox.network_passphrase.encode(), settings.PUBLIC_NETWORK.encode()
        )
        return reply

    horizon.intercept = renamed
    return horizon


async def ills(**changes):
    return {
        each.name: each.detail
        for each in await examine(settings.load().model_copy(update=changes))
        if not each.ok
    }


async def test_an_existing_treasury_behind_a_signer_opens_with_its_balances(world, home, monkeypatch):
    treasury = await world.stellar.holder("750")
    monkeypatch.setenv("VAULT_KEY", treasury.secret)
    arguments = ["--horizon-url", world.sandbox.horizon_url, "--asset", world.usdc, "--channels", "2"]
    arguments += ["--signer", "tests.corridor.vault:Vault", "--treasury", treasury.public_key]
    shown = (await cli("init", *arguments, "--json")).json
    assert {"account": "capital", "asset": "USDC", "balance": "750.0000000"} in shown["balances"]
    assert "make changes there" in (await cli("init", *arguments)).err
    assert (await cli("init", "--json")).json == shown
    assert all(treasury.secret not in each.read_text() for each in home.glob("*.toml"))
    assert await ills() == {"routes": "corridor.toml has none"}

    payer = await world.stellar.holder()
    monkeypatch.setenv("CORRIDOR_TOP_UP_SECRET", payer.secret)
    async with open_corridor(settings.load()) as app:
        second = World(world.sandbox, app, world.cleanup)
        await second.move(TopUp(amount="50", key="k"))
        stray = await second.deposit(payer, "1")
        move_id = (await second.decide(Return(payment=stray)))["id"]
        for variable, value, cause in [
            ("VAULT_DOWN", "1", "failed with ConnectionError"),
            ("VAULT_KEY", payer.secret, "is not G"),
        ]:
            with monkeypatch.context() as patch:
                patch.setenv(variable, value)
                await app.engine.run(move_id, wait=False)
                waiting_for = (await get_move(app, move_id))["waiting_for"]
                assert cause in waiting_for and treasury.secret not in waiting_for
                assert cause in (await ills())["signer"]
            await app.engine.signal(move_id)
        assert await app.engine.run(move_id) == "completed"
        await second.assert_books_are_true()


async def test_a_setup_that_cannot_be_right_writes_nothing(world, home):
    public = (await as_public(world)).url
    good = {
        "public": False,
        "horizon_url": world.sandbox.horizon_url,
        "assets": [],
        "accounts": {},
        "channels": 1,
    }
    for change, cause in [
        ({"horizon_url": public}, "give --network public"),
        ({"public": True}, "give --network testnet"),
        ({"public": True, "horizon_url": None}, "give --horizon-url"),
        ({"horizon_url": "horizon"}, "http:// or https://"),
        ({"assets": ["USDC"]}, "its code, a colon"),
        ({"accounts": {"treasury": "G123"}}, "^treasury: "),
    ]:
        with pytest.raises(CorridorError, match=cause):
            await init_home(home, **good | change)
    assert not home.exists()


async def test_on_the_public_network_the_treasury_is_paid_for_and_two_people_are_needed(world, home):
    horizon = await as_public(world)
    with pytest.raises(CorridorError, match="does not exist yet: send it XLM"):
        await init_home(home, public=True, horizon_url=horizon.url, assets=[], accounts={}, channels=1)
    assert ("GET", "/friendbot") not in horizon.requests
    assert "take two people" in (await ills())["people"]


async def test_keys_that_have_paid_are_not_given_an_empty_database(world, home):
    with pytest.raises(CorridorError, match="have been used with another database"):
        await init_home(
            world.app.settings.home, public=False, horizon_url=None, assets=[], accounts={}, channels=1
        )


async def test_the_doctor_names_what_is_wrong(world):
    assert await ills() == {}
    other = sdk.Keypair.random().public_key
    anchors = {
        name: each.model_copy(update={"signing_key": other})
        for name, each in world.app.settings.anchors.items()
    }
    assert set(await ills(anchors=anchors)) == {f"route {name}" for name in world.app.settings.routes}
    assert (
        "no trustline for EURC"
        in (await ills(assets=world.app.settings.assets | {"EURC": other}))["accounts"]
    )
    assert "channel_seed" in (await ills(channel_seed=world.app.settings.hash_key))["channels"]
    assert set(await ills(hash_key=world.app.settings.channel_seed)) == {"database"}
    assert "serves the network" in (await ills(horizon_url=(await as_public(world)).url))["horizon"]

    await world.resolve((await world.pay(name="Test Fail"))["id"], "write_off")
    await world.deposit(world.treasury_key, "1", to=world.usdc.issuer)
    await world.create()
    await world.sql("update sagas set wake_at = now() - interval '1 h' where wake_at is not null")
    (world.app.settings.home / "secrets.toml").chmod(0o644)
    assert set(await ills()) == {"cover", "history", "workers", "secrets"}


async def test_a_new_asset_gets_its_trustlines(world):
    await world.reopen(assets=world.app.settings.assets | {"EURC": world.usdc.issuer})
    await open_accounts(world.app, channels=1)
    assert await world.stellar.balance(world.escrow, "EURC") == "0.0000000"
    await world.assert_books_are_true()


async def test_the_smoke_test_passes_on_another_network_and_refuses_the_public_one(world):
    before = await world.sql("select count(*) from ledger_entries")
    report = (await cli("smoke", "--json", horizon_url=world.sandbox.horizon_url)).json
    assert [each["status"] for each in report["payouts"]] == ["completed", "compensated", "manual_review"]
    for each in (each for payout in report["payouts"] for each in payout["transactions"]):
        assert (await world.stellar.request("GET", each["link"])).body["successful"]
    assert await world.sql("select count(*) from ledger_entries") == before

    public = await as_public(world)
    refused = await cli("smoke", horizon_url=public.url)
    assert (refused.status, public.requests) == (1, [("GET", "/")])
    assert "public network" in refused.err
    assert demo.explorer_link(settings.TESTNET, "", "ab") == "https://stellar.expert/explorer/testnet/tx/ab"


async def test_the_smoke_test_fails_when_horizon_shows_something_else(world):
    horizon = await world.proxy(world.sandbox.horizon_url)

    async def one_unit_short(request, forward):
        if request.headers.get("Accept") == "text/event-stream":
            raise web.HTTPTemporaryRedirect(world.sandbox.horizon_url + request.path_qs)
        reply = await forward()
        reply.body = reply.body.replace(b'"balance":"840.0000000"', b'"balance":"839.9999999"')
        return reply

    horizon.intercept = one_unit_short
    ran = await cli("smoke", horizon_url=horizon.url)
    assert (ran.status, "the treasury 0.0000001 USDC less than the books" in ran.out) == (1, True)


async def test_the_anchors_alone_serve_a_home_on_another_network(world, home):
    serving = await spawn(
        "sandbox", "--anchors-only", "--channels", "1", "--json", horizon_url=world.sandbox.horizon_url
    )
    try:
        assert json.loads(await serving.stdout.readline())["horizon_url"] == world.sandbox.horizon_url
        async with open_corridor(settings.load()) as app:
            second = World(world.sandbox, app, world.cleanup)
            await second.customer("acme", "200")
            assert (await second.pay())["status"] == "completed"
    finally:
        serving.send_signal(signal.SIGTERM)
    assert ((await finish(serving)).status, world.deliveries()) == (0, [])
