"""Envelopes are put together from the SDK's parts, and must be what its own builder would make."""

import stellar_sdk as sdk

from bridge import Memo, Movement
from bridge.envelopes import Builder, Slot
from bridge.signing import LocalSigner
from ledger import UNIT, Account, Asset, Kind


async def test_a_payment_is_the_sdks_to_the_byte():
    channel, treasury, anchor, issuer = (sdk.Keypair.random() for _ in range(4))
    source = Account(Kind.TREASURY, Asset(f"USDC:{issuer.public_key}"))
    to = sdk.MuxedAccount(anchor.public_key, 5).universal_account_id
    movement = Movement("m", "funding", "ref", source, to, None, 7 * UNIT, Memo("id:9"), source_id=3)
    builder = Builder("a network", LocalSigner([channel, treasury]), 200)
    ours = await builder.payment(movement, treasury.public_key, Slot(channel.public_key, 42), 1000)

    theirs = (
        sdk.TransactionBuilder(sdk.Account(channel.public_key, 41), "a network", 200)
        .append_payment_op(
            to, sdk.Asset("USDC", issuer.public_key), "7", sdk.MuxedAccount(treasury.public_key, 3)
        )
        .add_id_memo(9)
        .add_time_bounds(0, 1000)
        .build()
    )
    theirs.sign(channel)
    theirs.sign(treasury)
    assert (ours.hash, ours.xdr) == (theirs.hash_hex(), theirs.to_xdr())
