"""The evidence, sorted by request. The amount ties it together, and the memo a refund to what it refunds.

Corridor's own links are not used.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from tests.simulation.plan import Request
from tests.simulation.routes import ROUTES


@dataclass
class Trail:
    request: Request
    payments: list = field(default_factory=list)
    far_fundings: list = field(default_factory=list)
    deliveries: list = field(default_factory=list)
    orders: list = field(default_factory=list)
    holds: list = field(default_factory=list)  # The entries that opened one.
    releases: list = field(default_factory=list)  # Those that closed one in the customer's favour.
    settlements: list = field(default_factory=list)  # Those that closed one in any other way.
    entries: list = field(default_factory=list)  # All under its holds' references.

    def __str__(self):
        request = self.request
        return f"{request.key} ({request.route or 'withdrawal'}, {request.name})"

    @property
    def payees(self):
        """Whom the treasury may pay for it."""
        if self.request.route is None:
            return ["wallet"]
        route = ROUTES[self.request.route]
        return ["escrow"] if route.leaves_hub else [f"anchor {each}" for each in route.anchors]

    @property
    def sent(self):
        return [each for each in self.payments if each.sender == "treasury"]

    @property
    def returned(self):
        return [each for each in self.payments if each.receiver == "treasury"]

    @property
    def funded(self):
        return bool(self.far_fundings) or any(each.receiver != "escrow" for each in self.sent)

    @property
    def paid_at(self):
        """When the recipient got the money: once, if all is well."""
        withdrawn = [each.closed_at for each in self.sent if each.receiver == "wallet"]
        return [each.at for each in self.deliveries] + withdrawn

    @property
    def given_back(self):
        """By which entry, and how much, the customer was credited other than by a release."""
        return [
            (entry, -amount)
            for entry in self.entries
            for account, amount in entry.postings
            if account.kind == "available" and amount < 0 and entry not in self.releases
        ]

    @property
    def bounced(self):
        return sum(amount for _, amount in self.given_back) >= self.request.amount

    def came_back(self, by=float("inf")):
        """From its anchor. The far side does not say when."""
        if self.far_fundings:
            return sum(each.refunded for each in self.far_fundings)
        return sum(each.amount for each in self.returned if each.closed_at <= by)

    def booked(self, *kinds, until):
        """Debits less credits on accounts of these kinds, up to and including an entry."""
        return sum(
            amount
            for entry in self.entries
            if entry.id <= until.id
            for account, amount in entry.postings
            if account.kind in kinds
        )


def follow(evidence):
    """A trail for each request, and whatever belongs to none."""
    trails = {amount: Trail(request) for amount, request in evidence.told.requests.items()}
    strays = []
    moved = [each for each in evidence.payments if each.receiver_id not in evidence.told.deposit_ids]
    sent = {each.memo: each.amount for each in moved if each.sender == "treasury" and each.memo}
    for each in moved:
        amount = sent.get(each.memo, each.amount) if each.receiver == "treasury" else each.amount
        (trails[amount].payments if amount in trails else strays).append(each)
    for name in ("far_fundings", "deliveries", "orders"):
        for each in getattr(evidence, name):
            (getattr(trails[each.amount], name) if each.amount in trails else strays).append(each)

    by_total = {(trail.request.customer, trail.request.total): trail for trail in trails.values()}
    by_reference = defaultdict(list)
    for entry in evidence.entries:
        by_reference[entry.reference].append(entry)
        for account, amount in entry.postings:
            if account.kind != "hold":
                continue
            if (trail := by_total.get((account.owner, abs(amount)))) is None:
                strays.append(entry)
            elif amount < 0:
                trail.holds.append(entry)
            elif any(other.kind == "available" for other, _ in entry.postings):
                trail.releases.append(entry)
            else:
                trail.settlements.append(entry)
    for trail in trails.values():
        trail.entries = [entry for hold in trail.holds for entry in by_reference[hold.reference]]
    return list(trails.values()), strays
