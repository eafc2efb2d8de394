"""What only a test network offers: free accounts from friendbot, and an asset whose issuer's key we hold."""

import asyncio

import stellar_sdk as sdk

from bridge.envelopes import Builder, sdk_asset
from bridge.provisioning import begin_following, open_channels, transact, trust
from bridge.signing import LocalSigner, channel_keypair
from corridor.app import Corridor
from corridor.customers import get_customer
from corridor.errors import CorridorError
from corridor.rails import keypair
from corridor.settings import PUBLIC_NETWORK, required
from ledger import format_amount, parse_amount


async def open_accounts(app: Corridor, *, channels: int) -> None:
    """Create the treasury, the escrow and at least this many channels, unless they exist."""
    horizon, bridge, settings = app.rails.horizon, app.rails.bridge, app.settings
    builder = Builder(horizon.network_passphrase, app.rails.signer, settings.max_fee_stroops)
    await horizon.check_network()
    await begin_following(app.database, horizon, bridge.accounts)

    async def open_one(account: str) -> None:
        if await horizon.account(account) is None:
            await horizon.friendbot(account)
        await trust(app.database, horizon, builder, account, bridge.accounts[account], settings.all_assets)

    await asyncio.gather(*map(open_one, bridge.accounts))
    seed = required(settings.channel_seed, "channel_seed").get_secret_value()
    addresses = [channel_keypair(seed, number).public_key for number in range(channels)]
    await open_channels(app.database, horizon, builder, bridge.treasury, addresses)
    await bridge.follower.catch_up()


async def fund_customer(app: Corridor, name: str, amount: str, asset_code: str | None = None) -> str:
    """Return the deposit's transaction hash, once the follower has credited it like any other."""
    units, asset = parse_amount(amount), app.settings.asset(asset_code)
    if units == 0:
        raise CorridorError("the amount must be above zero")
    if app.settings.network_passphrase == PUBLIC_NETWORK:
        raise CorridorError("there is no test money on the public network")
    issuer = keypair(app.settings.test_issuer_secret, "test_issuer_secret")
    if issuer.public_key != asset.issuer:
        raise CorridorError(f"test_issuer_secret is not the key of {asset.code}'s issuer")
    customer = await get_customer(app, name)
    horizon, bridge = app.rails.horizon, app.rails.bridge
    await horizon.check_network()

    # A throwaway account lends its sequence number, so that any number of deposits can be made at once.
    carrier = sdk.Keypair.random()
    await horizon.friendbot(carrier.public_key)
    address = sdk.MuxedAccount(bridge.treasury, customer.deposit_id)
    payment = sdk.Payment(address, sdk_asset(asset), format_amount(units), issuer.public_key)
    builder = Builder(
        horizon.network_passphrase, LocalSigner([carrier, issuer]), app.settings.max_fee_stroops
    )
    transaction = await transact(horizon, builder, carrier.public_key, [payment])
    await bridge.follower.catch_up()
    await bridge.follower.past(transaction.ledger - 1)  # At once, unless that reading was a lagging server's.
    return transaction.hash
