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
from bridge.envelopes import Builder, Slot, sdk_asset
from bridge.errors import BridgeError, Unavailable
from bridge.horizon import Horizon, result_code
from bridge.movement import NO_MEMO, Memo
from bridge.records import AccountRecord, TransactionRecord
from ledger import Account, Asset, Entry, Kind

_BEGIN = """
    insert into stellar_history (first_ledger, ledger, ledger_hash, closed_at, database_identity)
    values (:sequence, :sequence, :hash, :closed_at, database_identity()) on conflict do nothing
"""
_FEED = "insert into stellar_feeds (account, kind, cursor) values (:account, :kind, :cursor)"
_READINGS = 50
_LIFE_SECONDS = 60


async def is_following(database: AsyncEngine) -> bool:
    async with database.connect() as connection:
        return await connection.scalar(text("select true from stellar_history")) is not None


async def begin_following(database: AsyncEngine, horizon: Horizon, accounts: Mapping[str, Kind]) -> None:
    """Book what these accounts hold now as the company's capital, and follow them from there on."""
    as_of, records = await at_one_ledger(horizon, accounts)
    header = await horizon.ledger(as_of)
    opening = [
        Entry(
            "opening",
            key=f"opening:{header.hash}:{kind}:{asset}",
            reference=header.hash,
            debit={Account(kind, asset): amount},
            credit={Account(Kind.CAPITAL, asset): amount},
            happened_at=header.closed_at,
        )
        for account, kind in accounts.items()
        for asset, amount in records[account].balances.items()
        if amount
    ]
    feeds = [
        {"account": each, "kind": kind.value, "cursor": cursor_after(as_of)}
        for each, kind in accounts.items()
    ]
    async with database.begin() as connection:
        if (await connection.execute(text(_BEGIN), vars(header))).rowcount:
            await connection.execute(text(_FEED), feeds)
            await ledger.post(connection, opening)


def cursor_after(ledger_sequence: int) -> str:
    return str((ledger_sequence + 1) << 32)


async def at_one_ledger(horizon: Horizon, accounts: Collection[str]) -> tuple[int, dict[str, AccountRecord]]:
    """The accounts as they all were at the close of one recent ledger."""
    for _ in range(_READINGS):
        records = await asyncio.gather(*(existing(horizon, each) for each in accounts))
        as_of, *others = {each.as_of_ledger for each in records}
        if as_of is not None and not others:
            return as_of, dict(zip(accounts, records, strict=True))
    raise Unavailable(f"{horizon.name} does not show our accounts as of one ledger")


async def trust(
    database: AsyncEngine,
    horizon: Horizon,
    builder: Builder,
    account: str,
    kind: Kind,
    assets: Collection[Asset],
) -> None:
    """Open the trustlines that the account lacks."""
    held = (await existing(horizon, account)).balances
    if missing := [sdk.ChangeTrust(sdk_asset(asset)) for asset in assets if asset not in held]:
        transaction = await transact(horizon, builder, account, missing)
        if await is_following(database):  # Before that, the fee shows in the opening balance.
            async with database.begin() as connection:
                await ledger.post(connection, [fee_entry(transaction, kind)])


async def transact(
    horizon: Horizon, builder: Builder, account: str, operations: Sequence[Operation], memo: Memo = NO_MEMO
) -> TransactionRecord:
    """Send one envelope from the account's own sequence, and wait for it to succeed.

    Nothing is journalled, so this is never for customers' money: only for setup, channels and test networks.
    """
    slot = Slot(account, (await existing(horizon, account)).sequence + 1)
    max_time = int((await horizon.latest_ledger()).closed_at.timestamp()) + _LIFE_SECONDS
    envelope = await builder.build(slot, operations, max_time, memo)
    give_up_at = time.monotonic() + 2 * _LIFE_SECONDS
    queued, pause = False, 0.02
    while (transaction := await horizon.transaction(envelope.hash)) is None:
        if time.monotonic() > give_up_at:
            raise Unavailable(f"transaction {envelope.hash} did not land in time")
        if not queued:
            submission = await horizon.submit(envelope.xdr)
            queued = submission.queued
            if not queued and submission.code != "TRY_AGAIN_LATER":
                raise BridgeError(f"the network refused transaction {envelope.hash} with {submission.code}")
        pause = min(pause * 1.5, 1)
        await asyncio.sleep(pause)
    if not transaction.successful:
        raise BridgeError(f"transaction {transaction.hash} failed with {result_code(transaction.result_xdr)}")
    return transaction


async def existing(horizon: Horizon, account: str) -> AccountRecord:
    record = await horizon.account(account)
    if record is None:
        raise BridgeError(f"account {account} does not exist on {horizon.name}")
    return record
