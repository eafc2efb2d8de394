"""Creating, topping up and retiring channel accounts.

The treasury sends these transactions from its own sequence. They move only the company's XLM between its
own accounts, and the follower books them and keeps the list of channels, so each can simply be done again.
"""

import asyncio
from collections.abc import Callable, Sequence

import stellar_sdk as sdk
import structlog
from sqlalchemy import text
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.ext.asyncio import AsyncEngine
from stellar_sdk.operation import Operation

from bridge.bookkeeping import Bookkeeper
from bridge.envelopes import Builder
from bridge.errors import BridgeError, Unavailable
from bridge.follower import Follower
from bridge.horizon import Horizon
from bridge.movement import NO_MEMO, Memo
from bridge.provisioning import existing, transact
from bridge.signing import MOST_CHANNELS
from ledger import UNIT, XLM, format_amount
from ledger.batching import run_alone

log = structlog.get_logger()

_MOST_OPERATIONS = 100
_MOST_MERGES = 19  # An envelope has room for 20 signatures, and the treasury's is one.
_RESERVE = UNIT
_AFTER_FAILURE_SECONDS = 30

# No transaction costs more than our bid, so most channels need no question to Horizon.
_MAY_BE_LOW = """
    select account from channels
    where status <> 'retired' and (:everyone or xlm - (sequence - xlm_sequence) * :max_fee < :low)
"""
_SEEN = "update channels set xlm = :xlm, xlm_sequence = :sequence where account = :account"
_COUNT = "select count(*) filter (where status = 'active'), coalesce(max(number) + 1, 0) from channels"
_SURPLUS = "select account from channels where status = 'active' order by number offset :keep"
_RETIRE = "update channels set status = 'retiring' where account = :account and status = 'active'"
_FREE_TO_MERGE = """
    select account from channels, stellar_history
    where status = 'retiring' and movement is null and quiet_until is null
"""


class Channels:
    def __init__(
        self,
        database: AsyncEngine,
        horizon: Horizon,
        follower: Follower,
        builder: Builder,
        bookkeeper: Bookkeeper,
    ) -> None:
        self._database = database
        self._horizon = horizon
        self._follower = follower
        self._builder = builder
        self._bookkeeper = bookkeeper
        self.low_xlm = _RESERVE + max(UNIT, 10 * builder.max_fee)
        self._full_xlm = self.low_xlm + 3 * UNIT

    async def grow_to(self, count: int, address_of: Callable[[int], str]) -> None:
        """Have at least this many. A retired channel's number is not used again."""
        await self._follower.catch_up()
        while True:
            ((active, first),) = await run_alone(self._database, _COUNT)
            numbers = range(first, first + min(count - active, _MOST_OPERATIONS))
            if not numbers:
                return
            if first + count - active > MOST_CHANNELS:
                raise BridgeError(f"one channel_seed gives no more than {MOST_CHANNELS} channels in all")
            await self._require_xlm((count - active) * self._full_xlm, f"{count - active} more channels")
            create = [sdk.CreateAccount(address_of(each), format_amount(self._full_xlm)) for each in numbers]
            await self._send(create, self._bookkeeper.channels_memo(first))

    async def shrink_to(self, count: int) -> None:
        """Retire the highest numbers. One that is in use is merged by a worker once it is free."""
        for (account,) in await run_alone(self._database, _SURPLUS, keep=count):
            # One lock at a time, so no deadlock with a worker.
            await run_alone(self._database, _RETIRE, account=account)
        await self._merge_retiring()

    async def top_up(self, *, everyone: bool = False) -> int:
        """Fill up those that are low, and return how many. `everyone` asks Horizon about each channel."""
        due = await run_alone(
            self._database, _MAY_BE_LOW, everyone=everyone, max_fee=self._builder.max_fee, low=self.low_xlm
        )
        filled = 0
        for start in range(0, len(due), _MOST_OPERATIONS):
            accounts = [account for (account,) in due[start : start + _MOST_OPERATIONS]]
            found = await asyncio.gather(*(existing(self._horizon, each) for each in accounts))
            records = dict(zip(accounts, found, strict=True))
            # Half-way down already, or one that hovers just above the mark would be asked about every time.
            lacking = {
                account: self._full_xlm - record.balances[XLM]
                for account, record in records.items()
                if record.balances[XLM] < self.low_xlm + UNIT
            }
            if lacking:
                await self._require_xlm(sum(lacking.values()), f"topping up {len(lacking)} channels")
                await self._send(
                    [sdk.Payment(to, sdk.Asset.native(), format_amount(n)) for to, n in lacking.items()]
                )
                filled += len(lacking)
            seen = [
                {
                    "account": each,
                    "xlm": record.balances[XLM] + lacking.get(each, 0),
                    "sequence": record.sequence,
                }
                for each, record in records.items()
            ]
            async with self._database.begin() as connection:
                await connection.execute(text(_SEEN), seen)
        return filled

    async def keep_up(self, every_seconds: float) -> None:
        while True:
            try:
                await self.top_up()
                await self._merge_retiring()
            except (BridgeError, SQLAlchemyError) as error:
                cause = str(error) if isinstance(error, BridgeError) else type(error).__name__
                log.warning("could not look after the channels", cause=cause)
                await asyncio.sleep(
                    error.retry_seconds if isinstance(error, Unavailable) else _AFTER_FAILURE_SECONDS
                )
            await asyncio.sleep(every_seconds)

    async def _merge_retiring(self) -> None:
        while free := (await run_alone(self._database, _FREE_TO_MERGE))[:_MOST_MERGES]:
            await self._send([sdk.AccountMerge(self._bookkeeper.treasury, account) for (account,) in free])

    async def _require_xlm(self, amount: int, purpose: str) -> None:
        spendable = (await existing(self._horizon, self._bookkeeper.treasury)).spendable_xlm
        if spendable < amount + _MOST_OPERATIONS * self._builder.max_fee:
            raise BridgeError(
                f"the treasury can spend {format_amount(spendable)} XLM, "
                f"and needs {format_amount(amount)} and fees for {purpose}"
            )

    async def _send(self, operations: Sequence[Operation], memo: Memo = NO_MEMO) -> None:
        await self._follower.catch_up()  # Nothing is sent to a network whose history is not ours.
        transaction = await transact(
            self._horizon, self._builder, self._bookkeeper.treasury, operations, memo
        )
        await self._follower.until_it_has(transaction)
