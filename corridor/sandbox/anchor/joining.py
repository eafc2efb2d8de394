"""Setting up on a test network that someone else runs. Every step is safe to repeat."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from stellar_sdk import Account, Asset, Keypair, Network, TransactionBuilder

from corridor.errors import CorridorError
from corridor.sandbox.anchor.horizon_client import HorizonClient, HorizonError
from corridor.sandbox.anchor.stellar_rail import BID
from corridor.sandbox.serving import Json

PATIENCE_SECONDS = 120.0

_T = TypeVar("_T")


async def check_network(horizon: HorizonClient) -> None:
    _refuse_public(horizon.passphrase)
    # Only here is silence final: it most likely means a wrong URL, or no connection.
    root = await _persist(f"reach Horizon at {horizon.url}", horizon.root, lambda error: error.busy)
    served = root.get("network_passphrase")
    _refuse_public(served)
    if served is None:
        raise CorridorError(f"{horizon.url} is not a Horizon: it names no network passphrase")
    if served != horizon.passphrase:
        raise CorridorError(f"Horizon at {horizon.url} serves {served!r}, not {horizon.passphrase!r}")


async def open_account(horizon: HorizonClient, address: str) -> Json:
    """Return the account's record, asking friendbot for the account if it is missing."""
    funded = False

    async def attempt() -> Json:
        nonlocal funded
        account = await horizon.account(address)
        if account is None and not funded:
            await horizon.ask_friendbot(address)
            funded = True
            account = await horizon.account(address)
        if account is None:
            raise HorizonError("friendbot funded it, but Horizon does not show it")
        return account

    return await _persist(f"create {address} through {horizon.url}/friendbot", attempt, _may_pass)


async def open_trustline(horizon: HorizonClient, keypair: Keypair, asset: Asset) -> None:
    task = f"open the {asset.code} trustline of {keypair.public_key}"

    async def attempt() -> None:
        account = await horizon.account(keypair.public_key)
        if account and not trusts(account, asset):
            # Without time bounds, each attempt at one sequence number is the very same envelope.
            transaction = (
                TransactionBuilder(
                    Account(keypair.public_key, int(account["sequence"])), horizon.passphrase, BID
                )
                .append_change_trust_op(asset)
                .add_time_bounds(0, 0)
                .build()
            )
            transaction.sign(keypair)
            if await horizon.submit(transaction.to_xdr()) is None:
                raise CorridorError(f"Cannot {task}: transaction {transaction.hash_hex()} failed")
            account = await horizon.account(keypair.public_key)
        if not (account and trusts(account, asset)):
            raise HorizonError("Horizon does not show it")

    await _persist(task, attempt, _may_pass)


def trusts(account: Json, asset: Asset) -> bool:
    lines = ((line.get("asset_code"), line.get("asset_issuer")) for line in account["balances"])
    return (asset.code, asset.issuer) in lines


def _refuse_public(passphrase: object) -> None:
    if passphrase == Network.PUBLIC_NETWORK_PASSPHRASE:
        raise CorridorError("The sandbox's anchors pay nobody, so they refuse to run on the public network")


def _may_pass(error: HorizonError) -> bool:
    # A refusal describes one node at one moment, and that node may be behind.
    return error.status is None or error.busy or error.result_code is not None


async def _persist(
    task: str, attempt: Callable[[], Awaitable[_T]], retry: Callable[[HorizonError], bool]
) -> _T:
    deadline = asyncio.get_running_loop().time() + PATIENCE_SECONDS
    while True:
        try:
            return await attempt()
        except HorizonError as error:
            if not retry(error) or asyncio.get_running_loop().time() > deadline:
                raise CorridorError(f"Cannot {task}: {error}") from error
            await asyncio.sleep(error.pause_seconds)
