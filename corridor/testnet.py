"""What only a test network offers: deposits of an asset whose issuer's key we hold."""

import stellar_sdk as sdk

from bridge.envelopes import Builder, sdk_asset
from bridge.provisioning import transact
from bridge.signing import LocalSigner
from corridor.app import Corridor
from corridor.customers import customer_name, get_customer
from corridor.errors import CorridorError
from corridor.keys import keypair
from ledger import format_amount, parse_amount


async def fund_customer(app: Corridor, name: str, amount: str, asset_code: str | None = None) -> str:
    """Return the deposit's transaction hash, once the follower has credited it like any other."""
    app = await app.shards.of_customer(customer_name(name))
    units, asset = parse_amount(amount), app.settings.asset(asset_code)
    if units == 0:
        raise CorridorError("the amount must be above zero")
    if app.settings.is_public:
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
    await bridge.follower.until_it_has(transaction)
    return transaction.hash
