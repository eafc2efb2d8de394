"""Going on after Horizon's history has broken off from ours."""

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

import ledger
from bridge.bookkeeping import Bookkeeper
from bridge.errors import BridgeError
from bridge.follower import READ_THROUGH, Follower
from bridge.horizon import Horizon
from bridge.provisioning import at_one_ledger, existing
from ledger import XLM, Account, Entry, Kind, format_amount

_REWIND = """
    update stellar_feeds set cursor = least(cursor::bigint, (ledger + 1) << 32)::text from stellar_history
"""
_NEEDS_ARCHIVE = "name a Horizon that still has that history with --archive"


async def fill_gap(database: AsyncEngine, archive: Follower) -> None:
    """Read on through a follower whose Horizon has the missing ledgers."""
    async with database.begin() as connection:
        await connection.execute(text(_REWIND))  # A failed `skip_gap` has read past them.
    await archive.outwait_the_quiet()  # After a restore, ending it takes the missing ledgers too.


async def skip_gap(
    database: AsyncEngine, horizon: Horizon, follower: Follower, bookkeeper: Bookkeeper
) -> None:
    """Go on without the missing ledgers, if the channels and the balances show that nothing was in them."""
    async with database.connect() as connection:
        sql = "select account, sequence from channels where status <> 'retired'"
        channels = (await connection.execute(text(sql))).all()
    for account, sequence in channels:
        if (await existing(horizon, account)).sequence > sequence:
            raise BridgeError(
                f"channel {account} has made a transaction that we have not seen: {_NEEDS_ARCHIVE}"
            )
    as_of, records = await at_one_ledger(horizon, bookkeeper.accounts)
    header = await horizon.ledger(as_of)
    await follower.read_feeds()
    async with database.begin() as connection:
        books = await ledger.balances(connection)
        for account, kind in bookkeeper.accounts.items():
            for asset in (XLM, *bookkeeper.assets):
                held, booked = records[account].balances.get(asset, 0), books.get(Account(kind, asset), 0)
                if held != booked:
                    raise BridgeError(
                        f"the {kind} holds {format_amount(held)} {asset.code} and the books say "
                        f"{format_amount(booked)}: {_NEEDS_ARCHIVE}"
                    )
        await connection.execute(text(READ_THROUGH), vars(header))


async def forget_network(connection: AsyncConnection) -> None:
    """After a reset: all that we held there is lost, and the accounts must be set up anew.

    The payments that were read are kept, so what was sent on the old network is not sent again on the new.
    """
    last_read = await connection.scalar(text("delete from stellar_history returning ledger_hash"))
    if last_read is None:
        return
    losses = []
    for account, held in (await ledger.balances(connection)).items():
        if held and account.kind in (Kind.TREASURY, Kind.ESCROW, Kind.CHANNELS):
            sides = [{Account(Kind.LOSSES, account.asset): abs(held)}, {account: abs(held)}]
            debit, credit = sides if held > 0 else reversed(sides)
            key = f"reset:{last_read}:{account.kind}:{account.asset}"
            losses.append(Entry("network.reset", key=key, reference=last_read, debit=debit, credit=credit))
    await ledger.post(connection, losses)
    await connection.execute(text("delete from stellar_feeds"))
    await connection.execute(text("delete from channels"))
