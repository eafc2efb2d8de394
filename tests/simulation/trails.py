"""The evidence, sorted by request. Only the amount ties them together: Corridor's own links are not used."""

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
    holds: list = field(default_factory=list)  # The entries that opened one.
    releases: list = field(default_factory=list)  # Those that closed one in the customer's favour.
    settlements: list = field(default_factory=list)  # Those that closed one in any other way.
    entries: list = field(default_factory=list)  # All under its holds' references.

    def __str__(self):
        request = self.request
        return f"{request.key} ({request.route or 'withdrawal'}, {request.name})"

    @property
    def payee(self):
        """Whom the treasury pays for it."""
        if self.request.route is None:
            return "wallet"
        route = ROUTES[self.request.route]
        return "escrow" if route.leaves_hub else f"anchor {route.anchor}"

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
        """When, and how much, the customer was credited other than by a release: as after a bounce."""
        return [
            (entry.booked_at, -amount)
            for entry in self.entries
            for account, amount in entry.postings
            if account.kind == "available" and amount < 0 and entry not in self.releases
        ]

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
    for name, records in (
        ("payments", moved),
        ("far_fundings", evidence.far_fundings),
        ("deliveries", evidence.deliveries),
    ):
        for each in records:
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
