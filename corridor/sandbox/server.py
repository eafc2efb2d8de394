"""Starts and stops the whole sandbox."""

import sqlite3
from pathlib import Path

from corridor.errors import CorridorError
from corridor.sandbox.anchor.service import anchor_keypair
from corridor.sandbox.anchor.terms import ANCHORS
from corridor.sandbox.anchor_host import AnchorHost
from corridor.sandbox.formats import MAX_AMOUNT
from corridor.sandbox.horizon.problems import problem_reply
from corridor.sandbox.horizon.reading import Reading
from corridor.sandbox.horizon.submitting import Submitting
from corridor.sandbox.network.accounts import Draft, Trustline
from corridor.sandbox.network.clock import LedgerClock
from corridor.sandbox.network.core import Network
from corridor.sandbox.network.envelopes import PASSPHRASE
from corridor.sandbox.network.friendbot import FUNDERS, STARTING_BALANCE, Friendbot
from corridor.sandbox.network.history import History
from corridor.sandbox.network.ledgers import TOTAL_COINS
from corridor.sandbox.serving import application, domain_of
from corridor.sandbox.storage import claim_folder, stored_keypair

# A paging token has twenty bits for a transaction's place in its ledger.
_MAX_CAPACITY = 2**20 - 1


class Sandbox(AnchorHost):
    """Horizon, the anchors and the far side, served on loopback while the context is open."""

    network_passphrase = PASSPHRASE

    def __init__(
        self, folder: Path, ledger_seconds: float = 1.0, capacity: int = 1000, *, dialect: str = "plain"
    ) -> None:
        if not 1 <= capacity <= _MAX_CAPACITY:
            raise CorridorError(f"A ledger must hold from 1 to {_MAX_CAPACITY} operations, not {capacity}")
        super().__init__(folder, dialect)
        self._capacity = capacity
        self._clock = LedgerClock(ledger_seconds)

    @property
    def ledger_seconds(self) -> float:
        return self._clock.seconds

    @ledger_seconds.setter
    def ledger_seconds(self, seconds: float) -> None:
        self._clock.set_seconds(seconds)

    @property
    def lag_seconds(self) -> float:
        """How long after its close Horizon shows a ledger."""
        return self._clock.lag_seconds

    @lag_seconds.setter
    def lag_seconds(self, seconds: float) -> None:
        self._clock.lag_seconds = seconds

    def pause(self) -> None:
        """Close no more ledgers, except through `close_ledger`. Envelopes are still admitted."""
        self._clock.set_paused(True)

    def resume(self) -> None:
        self._clock.set_paused(False)

    async def close_ledger(self) -> None:
        self._clock.tick()

    async def _prepare_network(self, database: sqlite3.Connection) -> None:
        claim_folder(database, self._folder, None)
        funders = [stored_keypair(database, f"friendbot {number}") for number in range(FUNDERS)]

        def genesis(draft: Draft) -> None:
            draft.create(self.issuer.public_key, STARTING_BALANCE)
            for terms in ANCHORS:
                anchor = draft.create(anchor_keypair(database, terms).public_key, STARTING_BALANCE)
                anchor.trustlines[self._usdc] = Trustline(0, MAX_AMOUNT, draft.ledger)
            remainder = TOTAL_COINS - sum(account.balance for account in draft.changed.values() if account)
            for funder in funders:
                draft.create(funder.public_key, remainder // FUNDERS)

        network = Network(History(database), self._clock, self._capacity, genesis)
        friendbot = Friendbot(network, funders)
        self._stack.callback(network.show)
        self._stack.enter_context(self._clock.driving(friendbot.close_ledger))
        routes = [*Reading(network).routes(), *Submitting(network, friendbot).routes()]
        listener = self._listen(database, "horizon")
        await self._serve("horizon", application(routes, problem_reply), listener)
        self.horizon_url = f"http://{domain_of(listener)}"
