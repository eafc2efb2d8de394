"""The network's one node: it admits envelopes and closes ledgers."""

import asyncio
import math
import secrets
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from corridor.sandbox.network.accounts import Account, Draft
from corridor.sandbox.network.clock import LedgerClock
from corridor.sandbox.network.envelopes import Envelope
from corridor.sandbox.network.history import History, Page
from corridor.sandbox.network.ledgers import LEDGER_STEP, TRANSACTION_STEP, Applied, Ledger
from corridor.sandbox.network.queue import Admission, Queue
from corridor.sandbox.network.rules import apply, charge_fee

_HEADROOM_LEDGERS = 2


class Network:
    """`accounts`, `latest` and `history` are as Horizon shows them, which may be behind the node."""

    def __init__(
        self, history: History, clock: LedgerClock, capacity: int, genesis: Callable[[Draft], None]
    ) -> None:
        """Resume from the history. If it is empty, `genesis` creates the first ledger's accounts."""
        self.history = history
        self.capacity = capacity
        self._clock = clock
        self._queue = Queue()
        self._shown = asyncio.Event()
        self._unshown: deque[tuple[Ledger, list[Applied], Draft]] = deque()
        if history.ledger(1) is None:
            draft = Draft(lambda _: None, 1, int(time.time()))
            genesis(draft)
            first = Ledger.genesis(secrets.token_bytes(32), draft.close_time, capacity)
            history.store(first, [], draft.changed)
        self.accounts: dict[str, Account] = history.accounts()
        self.latest = history.ledgers(Page(descending=True, limit=1))[0]
        self.node_accounts = dict(self.accounts)
        self._last_closed = self.latest

    def submit(self, envelope: Envelope) -> Admission:
        valid_until = time.time() + _HEADROOM_LEDGERS * self._clock.seconds
        return self._queue.admit(envelope, self._next_draft(self._last_closed.close_time), valid_until)

    def close_ledger(self, first: Sequence[Envelope]) -> None:
        """Close a ledger with the sandbox's own envelopes, `first`, and as much of the queue as fits."""
        draft = self._next_draft(max(self._last_closed.close_time, int(time.time())))
        queued, base_fee = self._queue.select(draft, self.capacity - sum(each.size for each in first))
        applied = _apply_all([*first, *queued], draft, base_fee)
        self._last_closed = ledger = self._last_closed.followed_by(applied, draft.close_time, self.capacity)
        _change(self.node_accounts, draft.changed)
        self._queue.ledger_closed(ledger.sequence, queued)
        self._unshown.append((ledger, applied, draft))
        self._clock.after_the_lag(partial(self.show, ledger.sequence))

    def show(self, through: float = math.inf) -> None:
        """Let Horizon have the closed ledgers up to this one."""
        while self._unshown and self._unshown[0][0].sequence <= through:
            ledger, applied, draft = self._unshown[0]
            # Stored first: no client may see a ledger that a crash could take back.
            self.history.store(ledger, applied, draft.changed)
            self._unshown.popleft()
            _change(self.accounts, draft.changed)
            self.latest = ledger
            self._shown.set()
            self._shown = asyncio.Event()

    async def next_ledger(self) -> None:
        await self._shown.wait()

    def _next_draft(self, close_time: int) -> Draft:
        return Draft(self.node_accounts.get, self._last_closed.sequence + 1, close_time)


def _change(accounts: dict[str, Account], changed: Mapping[str, Account | None]) -> None:
    for account_id, account in changed.items():
        if account:
            accounts[account_id] = account
        else:
            accounts.pop(account_id, None)


def _apply_all(envelopes: list[Envelope], draft: Draft, base_fee: int) -> list[Applied]:
    # Every fee is taken before any transaction runs, so none can spend another's.
    fees = [charge_fee(envelope, draft, base_fee) for envelope in envelopes]
    applied = []
    for position, (envelope, fee) in enumerate(zip(envelopes, fees, strict=True), start=1):
        result = apply(envelope, draft)
        transaction_id = draft.ledger * LEDGER_STEP + position * TRANSACTION_STEP
        applied.append(Applied(transaction_id, envelope, result, fee, result.to_xdr(envelope, fee)))
    return applied
