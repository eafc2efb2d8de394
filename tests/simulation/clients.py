"""Customers' programs: they make requests, cancel some, supply fields, and repeat them after a restore."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

from corridor.errors import CorridorError
from corridor.operators.decisions import decide
from corridor.operators.pausing import Resume
from corridor.payouts.cancelling import cancel_payout
from corridor.payouts.checking import recipient_of
from corridor.payouts.creation import PayoutRequest, create_payout
from corridor.payouts.quotes import get_quote
from corridor.payouts.supplying import supply_details
from corridor.payouts.views import get_payout
from corridor.treasury.actions import Withdraw
from tests.simulation.routes import QUOTE_FEE, ROUTES, UNIT, decimal, stroops

_FIELDS = {"birth_date": "1990-01-31", "email_address": "recipient@example.com"}
_ASKING = (
    "select id::text from sagas where wake_at is not null and starts_with(waiting_for, 'a person to supply')"
)
_LEEWAY = Decimal("0.995")  # Enough for the second anchor's rate, and too little for a rate that has moved.


class Clients:
    def __init__(self, simulation):
        self._simulation = simulation
        self._told = simulation.told
        self._ids = {}  # By amount.
        self._payouts = {}  # Likewise, so that a repeat asks for the same price.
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

    async def keep_supplying(self):
        """Also in the calm, and again if a restore has forgotten the fields."""
        while True:
            await asyncio.sleep(3 * self._simulation.plan.ledger_seconds)
            await self._simulation.desk.call(self._supply)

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
            if request.amount not in self._payouts:
                details = ROUTES[request.route].account(request.number)
                payout = PayoutRequest(route=request.route, name=request.name, **common, **details)
                self._payouts[request.amount] = await self._priced(request, payout)
            self._ids[request.amount] = await self._simulation.desk.call(self._create, request.amount)
        self._told.accepted.add(request.amount)

    async def _priced(self, request, payout):
        if request.price == "min_receive":
            anchor = self._simulation.outside.sandbox.anchors[ROUTES[request.route].anchors[0]]
            least = round(anchor.terms.rate * _LEEWAY * (request.amount - QUOTE_FEE) / UNIT, 2)
            self._told.prices[request.amount] = least
            return replace(payout, min_receive=str(least))
        if request.price == "quote":
            with suppress(CorridorError):  # No anchor answers, so it goes without.
                if (offer := await self._simulation.desk.call(_quote, payout))["quote"]:
                    self._told.prices[request.amount] = Decimal(offer["receive"])
                    return replace(payout, quote=offer["quote"])
        return payout

    async def _create(self, app, amount):
        payout = self._payouts[amount]
        while True:
            try:
                return await create_payout(app, payout)
            except CorridorError as error:
                if error.code == "quote_expired":
                    payout = replace(payout, quote=None, min_receive=str(self._told.prices[amount]))
                elif error.code == "route_paused":  # Perhaps by a pause that a restore has brought back.
                    await asyncio.sleep(10 * self._simulation.plan.ledger_seconds)
                    with suppress(CorridorError):
                        await decide(app, None, Resume(route=payout.route), "customers are waiting")
                else:
                    raise

    async def _supply(self, app):
        async with app.database.connect() as connection:
            asking = (await connection.exec_driver_sql(_ASKING)).scalars().all()
        for payout_id in asking:
            payout = await get_payout(app, payout_id)
            if fields := {
                name: each for name, each in _FIELDS.items() if name in str(payout["missing_fields"])
            }:
                with suppress(CorridorError):  # It has just ended.
                    await supply_details(app, payout_id, recipient=fields)
                    self._told.supplied.add(stroops(payout["amount"]))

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


async def _quote(app, payout):
    route = app.settings.route(payout.route)
    recipient = recipient_of(
        app, payout.customer, route.method, route.country, payout.name, payout.account, payout.bank_code
    )
    return await get_quote(app, route=payout.route, amount=payout.amount, recipient_id=recipient.id)
