"""The people on duty. They act only through Corridor's own decisions, and ask the anchor for the truth."""

import asyncio
from collections import Counter, defaultdict
from contextlib import suppress

from corridor.errors import CorridorError
from corridor.operators.decisions import decide
from corridor.operators.pausing import Pause, Resume
from corridor.review.evidence import show_review
from corridor.review.queue import list_reviews
from corridor.review.resolving import Resolve
from tests.simulation.checker import Violation
from tests.simulation.routes import CAPPED, ROUTES, stroops

_AT_ONCE = 50
_MOST_TRIES = 6


class Operators:
    def __init__(self, run):
        self._run = run
        self._seen = set()
        self._left_waiting = set()  # For good, so that a run ends with some.
        self._tries = Counter()  # Those in the calm, when Corridor has no excuse.

    async def pause(self, route):
        await self._decide(Pause(route=route))

    async def resume(self, route):
        with suppress(CorridorError):  # A restore, or a colleague, may have ended the pause.
            await self._decide(Resume(route=route))

    async def resume_everything(self):
        for route in (None, *ROUTES):
            await self.resume(route)

    async def keep_reviewing(self):
        while not self._run.calm.is_set():
            await self.review()
            await self._run.unless_calm(asyncio.sleep(5 * self._run.plan.ledger_seconds))

    async def review(self):
        """Go through the queue once, with one decision for each resolution. Returns how many were in it."""
        reviews = [
            each for each in await self._run.desk.call(list_reviews) if each["id"] not in self._left_waiting
        ]
        if not reviews:
            return 0
        orders = {order.funding_id or order.memo: order for order in self._run.outside.orders()}
        decisions = defaultdict(list)
        for start in range(0, len(reviews), _AT_ONCE):
            for shown in await asyncio.gather(*map(self._show, reviews[start : start + _AT_ONCE])):
                if shown and (resolution := self._choose(shown, orders)):
                    decisions[resolution].append(shown["id"])
                    if resolution == "write_off":
                        self._run.told.written_off.add(stroops(shown["amount"]))
        for resolution, ids in decisions.items():
            with suppress(CorridorError):  # A restore came in between.
                result = await self._decide(Resolve(resolution=resolution, ids=ids))
                for review in ids:
                    self._count_try(review, resolution, result["refused"].get(review, "it keeps coming back"))
        return len(reviews)

    def _count_try(self, review, resolution, cause):
        self._tries[review] += self._run.calm.is_set() and not cause.startswith("it must wait")
        if self._tries[review] == _MOST_TRIES:
            self._left_waiting.add(review)
            self._run.violations.append(Violation("unresolvable", f"{review} as {resolution}: {cause}"))

    async def _show(self, review):
        with suppress(CorridorError):  # A restore came in between.
            return await self._run.desk.call(show_review, review["id"])

    def _choose(self, shown, orders):
        first_look, dice = shown["id"] not in self._seen, self._run.dice
        self._seen.add(shown["id"])
        if shown["resolutions"] in ([], ["retry"], ["wait"]):
            return next(iter(shown["resolutions"]), None)
        if "unwind" in shown["resolutions"]:
            return "wait" if first_look else "unwind"
        names = [shown["reference"], *(each["hash"] for each in shown["transactions"])]
        order = next((orders[each] for each in names if each in orders), None)
        if order is None and (unseen := orders.get((shown.get("funded_to") or {}).get("memo"))):
            order = unseen if unseen.recipient == "Test Unseen" or unseen.status == "expired" else None
        if order is None or order.refund_due:
            return None  # The anchor has yet to see the money, or to send it back.
        if order.status == "refunded":
            if order.refund_fee:
                self._run.told.shortfalls[order.amount] = order.refund_fee
            return "refunded"
        # Without the anchor's word, Corridor cannot tell a partial refund from a short one.
        if first_look and not order.refund_id and dice.random() < 0.2:
            return dice.choice(["refunded", "unwind"])  # A slip, which Corridor has to refuse.
        if order.status == "completed":
            return "delivered"
        if order.status == "pending_customer_info_update" and shown.get("order"):
            return "wait"  # The client has yet to be asked.
        # One left at the capped anchor would use up its cap for good.
        if first_look and order.anchor != CAPPED and dice.random() < 0.2:
            self._left_waiting.add(shown["id"])
            return None
        return "wait" if first_look and dice.random() < 0.3 and shown["order"] else "write_off"

    async def _decide(self, action):
        return await self._run.desk.call(decide, None, action, "the simulation's operator decided so")
