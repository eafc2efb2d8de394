"""The network's one node: it admits envelopes and closes ledgers."""

import asyncio
import secrets
import time
from collections.abc import Callable, Sequence

from corridor.sandbox.network.accounts import Account, Draft
from corridor.sandbox.network.clock import LedgerClock
from corridor.sandbox.network.envelopes import Envelope
from corridor.sandbox.network.history import History, Page
from corridor.sandbox.network.ledgers import LEDGER_STEP, TRANSACTION_STEP, Applied, Ledger
from corridor.sandbox.network.queue import Admission, Queue
from corridor.sandbox.network.rules import apply, charge_fee

_HEADROOM_LEDGERS = 2


class Network:
    def __init__(
        self, history: History, clock: LedgerClock, capacity: int, genesis: Callable[[Draft], None]
    ) -> None:
        """Resume from the history. If it is empty, `genesis` creates the first ledger's accounts."""
        self.history = history
        self.capacity = capacity
        self._clock = clock
        self._queue = Queue()
        self._closed = asyncio.Event()
        if history.ledger(1) is None:
            draft = Draft(lambda _: None, 1, int(time.time()))
            genesis(draft)
            first = Ledger.genesis(secrets.token_bytes(32), draft.close_time, capacity)
            history.store(first, [], draft.changed)
        self.accounts: dict[str, Account] = history.accounts()
        self.latest = history.ledgers(Page(descending=True, limit=1))[0]

    def submit(self, envelope: Envelope) -> Admission:
        valid_until = time.time() + _HEADROOM_LEDGERS * self._clock.seconds
        return self._queue.admit(envelope, self._next_draft(self.latest.close_time), valid_until)

    def close_ledger(self, first: Sequence[Envelope]) -> None:
        """Close a ledger with the sandbox's own envelopes, `first`, and as much of the queue as fits."""
        draft = self._next_draft(max(self.latest.close_time, int(time.time())))
        queued, base_fee = self._queue.select(draft, self.capacity - sum(each.size for each in first))
        applied = _apply_all([*first, *queued], draft, base_fee)
        ledger = self.latest.followed_by(applied, draft.close_time, self.capacity)

        # Stored first: no client may see a ledger that a crash could take back.
        self.history.store(ledger, applied, draft.changed)
        for account_id, account in draft.changed.items():
            if account:
                self.accounts[account_id] = account
            else:
                self.accounts.pop(account_id, None)
        self.latest = ledger
        self._queue.ledger_closed(ledger.sequence, queued)
        self._closed.set()
        self._closed = asyncio.Event()

    async def next_ledger(self) -> None:
        await self._closed.wait()

    def _next_draft(self, close_time: int) -> Draft:
        return Draft(self.accounts.get, self.latest.sequence + 1, close_time)


def _apply_all(envelopes: list[Envelope], draft: Draft, base_fee: int) -> list[Applied]:
    # Every fee is taken before any transaction runs, so none can spend another's.
    fees = [charge_fee(envelope, draft, base_fee) for envelope in envelopes]
    applied = []
    for position, (envelope, fee) in enumerate(zip(envelopes, fees, strict=True), start=1):
        result = apply(envelope, draft)
        transaction_id = draft.ledger * LEDGER_STEP + position * TRANSACTION_STEP
        applied.append(Applied(transaction_id, envelope, result, fee, result.to_xdr(envelope, fee)))
    return applied
