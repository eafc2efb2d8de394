"""Which of the rarer paths a run took, by the evidence. A check on a path that nothing took proves little."""

from collections import Counter
from itertools import pairwise

from tests.simulation.routes import ROUTES
from tests.simulation.trails import follow

_LAST_SECONDS = 2  # Of a quote, in which an envelope might no longer land.


def paths_taken(evidence):
    """How many payouts took each."""
    payouts = [trail for trail in follow(evidence)[0] if trail.request.route]
    return Counter(path for trail in payouts for path in _paths(evidence.told, trail))


def _paths(told, trail):
    amount, first = trail.request.amount, ROUTES[trail.request.route].anchors[0]
    if any(each.receiver not in ("escrow", f"anchor {first}") for each in trail.sent):
        yield "failover"
        if any(each.anchor == first for each in trail.orders):
            yield "failover that left an order"
    if any(
        earlier.expires_at and later.opened_at > earlier.expires_at - _LAST_SECONDS
        for earlier, later in pairwise(sorted(trail.orders, key=lambda order: order.opened_at))
    ):
        yield "lapsed quote"
    if trail.deliveries and amount in told.prices:
        yield "delivery at an accepted price"
    if amount in told.supplied:
        yield "fields supplied"
    if trail.given_back:
        yield "return" if trail.bounced else "partial refund"
    if trail.releases and amount in told.shortfalls:
        yield "short refund"
