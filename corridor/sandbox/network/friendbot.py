"""Gives XLM to whoever asks, by real transactions that each serve many requests."""

import asyncio

from stellar_sdk import Account, Asset, Keypair, TransactionBuilder

from corridor.sandbox.formats import UNIT, format_amount
from corridor.sandbox.network.core import Network
from corridor.sandbox.network.envelopes import PASSPHRASE, Envelope, decode_envelope
from corridor.sandbox.network.rules import BASE_FEE

STARTING_BALANCE = 10_000 * UNIT
# An account sends one transaction a ledger, so it takes ten to fill a ledger of the usual size.
FUNDERS = 10

_MAX_OPERATIONS = 100


class Friendbot:
    def __init__(self, network: Network, funders: list[Keypair]) -> None:
        self._network = network
        self._funders = funders
        self._waiting: dict[str, asyncio.Future[str]] = {}

    async def fund(self, address: str) -> str:
        """Return the hash of the transaction that funded the address, once it has landed."""
        if address not in self._waiting:
            self._waiting[address] = asyncio.get_running_loop().create_future()
        # Shielded, because others may be waiting for the same address.
        return await asyncio.shield(self._waiting[address])

    def close_ledger(self) -> None:
        """Close a ledger that begins with the waiting requests, so that nothing can race or outbid them."""
        addresses = list(self._waiting)[: self._network.capacity]
        batches = [addresses[at : at + _MAX_OPERATIONS] for at in range(0, len(addresses), _MAX_OPERATIONS)]
        envelopes = list(map(self._envelope, self._funders, batches))
        self._network.close_ledger(envelopes)
        for envelope, batch in zip(envelopes, batches, strict=False):
            for address in batch:
                self._waiting.pop(address).set_result(envelope.outer.hash)

    def _envelope(self, funder: Keypair, addresses: list[str]) -> Envelope:
        accounts = self._network.node_accounts
        source = Account(funder.public_key, accounts[funder.public_key].sequence)
        builder = TransactionBuilder(source, PASSPHRASE, BASE_FEE).add_time_bounds(0, 0)
        for address in addresses:
            if address in accounts:
                builder.append_payment_op(address, Asset.native(), format_amount(STARTING_BALANCE))
            else:
                builder.append_create_account_op(address, format_amount(STARTING_BALANCE))
        transaction = builder.build()
        transaction.sign(funder)
        return decode_envelope(transaction.to_xdr())
