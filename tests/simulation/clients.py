"""Customers' programs: they make requests, cancel some, and repeat them after a restore."""

import asyncio

from corridor.errors import CorridorError
from corridor.operators.decisions import decide
from corridor.payouts.cancelling import cancel_payout
from corridor.payouts.creation import PayoutRequest, create_payout
from corridor.treasury.actions import Withdraw
from tests.simulation.routes import ROUTES, decimal


class Clients:
    def __init__(self, simulation):
        self._simulation = simulation
        self._told = simulation.told
        self._ids = {}  # By amount.
        self._safe = set(), set()  # What was accepted, and cancelled, before the latest backup began.

    async def send(self, requests):
        await asyncio.gather(*map(self._send, requests))
        for request in requests:
            if request.cancel_after is not None:
                self._simulation.begin(self.cancel(request.amount, request.cancel_after))

    async def cancel(self, amount, after_seconds=0):
        """Returns Corridor's answer, or None if the payout is forgotten or under review."""
        await asyncio.sleep(after_seconds)
        answer = "pending"
        while answer == "pending":
            answer = await self._simulation.desk.call(self._cancel, amount)
        return answer

    def note_backup(self):
        self._safe = set(self._told.accepted), set(self._told.cancelled)

    def note_restore(self):
        """Returns the requests that the database may have forgotten. It may have forgotten cancels too."""
        accepted, cancelled = self._safe
        self._told.cancelled &= cancelled
        self._told.accepted &= accepted
        return [each for amount, each in self._told.requests.items() if amount not in accepted]

    async def replay(self, forgotten, cancel_share):
        """In another order, with a few that need no repeating, and with second thoughts about some."""
        dice = self._simulation.dice
        remembered = [self._told.requests[amount] for amount in sorted(self._told.accepted)]
        again = forgotten + dice.sample(remembered, min(len(remembered), len(forgotten) // 10))
        dice.shuffle(again)
        for start in range(0, len(again), 20):
            await asyncio.gather(*map(self._send, some := again[start : start + 20]))
            for request in some:
                if request.route and dice.random() < cancel_share:
                    self._simulation.begin(self.cancel(request.amount))

    async def _send(self, request):
        self._told.requests[request.amount] = request
        common = {"customer": request.customer, "amount": decimal(request.amount), "key": request.key}
        if request.route is None:
            withdraw = Withdraw(to=self._simulation.outside.wallet, **common)
            await self._simulation.desk.call(decide, None, withdraw, "the customer asked for it")
        else:
            details = ROUTES[request.route].account
            payout = PayoutRequest(route=request.route, name=request.name, **common, **details)
            self._ids[request.amount] = await self._simulation.desk.call(create_payout, payout)
        self._told.accepted.add(request.amount)

    async def _cancel(self, app, amount):
        if amount not in self._ids or amount not in self._told.accepted:
            return None
        try:
            answer = (await cancel_payout(app, self._ids[amount]))["cancellation"]
        except CorridorError as error:
            if "waits for a person" not in str(error):
                raise
            return None
        if answer != "pending":
            {"cancelled": self._told.cancelled, "too_late": self._told.too_late}[answer].add(amount)
        return answer
