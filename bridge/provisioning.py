"""Setting up accounts. Each part looks before it acts, so an interrupted setup is simply run again."""

import asyncio
import time
from collections.abc import Collection, Mapping, Sequence

import stellar_sdk as sdk
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncEngine
from stellar_sdk.operation import Operation

import ledger
from bridge.bookkeeping import fee_entry
from bridge.envelopes import LIFE_SECONDS, Builder, Slot, sdk_asset
from bridge.errors import BridgeError, Unavailable
from bridge.horizon import Horizon, result_code
from bridge.records import AccountRecord, TransactionRecord
from ledger import Asset, Kind

CHANNEL_XLM = "5"  # The reserve of 1, and fees for 400,000 transactions at the base rate.
_MOST_OPERATIONS = 100
_POLL_SECONDS = 0.1


async def begin_following(database: AsyncEngine, horizon: Horizon, accounts: Mapping[str, Kind]) -> None:
    """Follow these accounts from their first payment on. A database follows one pair for good."""
    latest = await horizon.latest_ledger()
    async with database.begin() as connection:
        sql = """
            insert into stellar_history (ledger, ledger_hash, database_identity)
            values (:ledger, :hash, database_identity()) on conflict do nothing
        """
        if (await connection.execute(text(sql), {"ledger": latest.sequence, "hash": latest.hash})).rowcount:
            sql = "insert into stellar_feeds (account, kind) values (:account, :kind)"
            await connection.execute(
                text(sql), [{"account": each, "kind": accounts[each].value} for each in accounts]
            )


async def trust(
    database: AsyncEngine,
    horizon: Horizon,
    builder: Builder,
    account: str,
    kind: Kind,
    assets: Collection[Asset],
) -> None:
    """Open the trustlines that the account lacks, and book the fee, which no payment feed shows."""
    held = (await _existing(horizon, account)).balances
    if missing := [sdk.ChangeTrust(sdk_asset(asset)) for asset in assets if asset not in held]:
        transaction = await transact(horizon, builder, account, missing)
        async with database.begin() as connection:
            await ledger.post(connection, [fee_entry(transaction, kind)])


async def open_channels(
    database: AsyncEngine, horizon: Horizon, builder: Builder, treasury: str, channels: Sequence[str]
) -> None:
    """Create from the treasury's XLM those channels that do not exist yet. `channels[n]` is number n."""
    async with database.begin() as connection:
        # Recorded first, so that the follower books what they are sent as ours.
        sql = "insert into channels (account, number) values (:account, :number) on conflict do nothing"
        await connection.execute(
            text(sql), [{"account": each, "number": n} for n, each in enumerate(channels)]
        )
        unready = list(await connection.scalars(text("select account from channels where sequence is null")))
    for start in range(0, len(unready), _MOST_OPERATIONS):
        some = unready[start : start + _MOST_OPERATIONS]
        found = await asyncio.gather(*map(horizon.account, some))
        if missing := [each for each, record in zip(some, found, strict=True) if record is None]:
            await transact(
                horizon, builder, treasury, [sdk.CreateAccount(each, CHANNEL_XLM) for each in missing]
            )
        records = await asyncio.gather(*(_existing(horizon, each) for each in some))
        async with database.begin() as connection:
            await connection.execute(
                text(
                    "update channels set sequence = :sequence where account = :account and sequence is null"
                ),
                [
                    {"account": each, "sequence": record.sequence}
                    for each, record in zip(some, records, strict=True)
                ],
            )


async def transact(
    horizon: Horizon, builder: Builder, account: str, operations: Sequence[Operation]
) -> TransactionRecord:
    """Send one envelope from the account's own sequence, and wait for it to succeed.

    Nothing is journalled, so this is never for customers' money: only for setup and test networks.
    """
    slot = Slot(account, (await _existing(horizon, account)).sequence + 1)
    max_time = int((await horizon.latest_ledger()).closed_at.timestamp()) + LIFE_SECONDS
    envelope = await builder.build(slot, operations, max_time)
    give_up_at = time.monotonic() + 2 * LIFE_SECONDS
    queued = False
    while (transaction := await horizon.transaction(envelope.hash)) is None:
        if time.monotonic() > give_up_at:
            raise Unavailable(f"transaction {envelope.hash} did not land in time")
        if not queued:
            submission = await horizon.submit(envelope.xdr)
            queued = submission.queued
            if not queued and submission.code != "TRY_AGAIN_LATER":
                raise BridgeError(f"the network refused transaction {envelope.hash} with {submission.code}")
        await asyncio.sleep(_POLL_SECONDS)
    if not transaction.successful:
        raise BridgeError(f"transaction {transaction.hash} failed with {result_code(transaction.result_xdr)}")
    return transaction


async def _existing(horizon: Horizon, account: str) -> AccountRecord:
    record = await horizon.account(account)
    if record is None:
        raise BridgeError(f"account {account} does not exist on {horizon.name}")
    return record
