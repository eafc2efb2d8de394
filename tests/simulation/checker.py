"""The promise, as a list of checks. Each takes the evidence and the trails, and yields what is wrong."""

from collections import Counter
from decimal import Decimal
from typing import NamedTuple

from tests.simulation.evidence import Account
from tests.simulation.routes import QUOTE_FEE, decimal
from tests.simulation.trails import follow

_CENT = Decimal("0.01")
_ENDED = {"settled": ("completed",), "released": ("compensated",), "open": ("manual_review", "stuck")}


class Violation(NamedTuple):
    check: str
    detail: str

    def __str__(self):
        return f"{self.check}: {self.detail}"


def moved_twice(evidence, trails):
    for trail in trails:
        for leg, found in (("out of the treasury", trail.sent), ("back to the treasury", trail.returned)):
            if len(found) > 1:
                yield f"{trail} moved {leg} in {', '.join(each.transaction for each in found)}"
        if len(trail.far_fundings) > 1:
            yield f"{trail} was funded {len(trail.far_fundings)} times on the far side"


def paid_twice(evidence, trails):
    for trail in trails:
        if len(trail.paid_at) > 1:
            yield f"{trail} reached its recipient {len(trail.paid_at)} times"


def misdirected(evidence, trails):
    for trail in trails:
        for each in trail.payments:
            if {each.sender, each.receiver} not in [{"treasury", payee} for payee in trail.payees]:
                yield f"{trail} went from {each.sender} to {each.receiver} in {each.transaction}"
        for each in trail.deliveries:
            if each.recipient != trail.request.name:
                yield f"{trail} was delivered to {each.recipient}"
        if trail.far_fundings and _far_side_has(trail) > max(_sum(trail.sent) - _sum(trail.returned), 0):
            yield f"{trail} is funded on the far side with more than is in escrow"


def funded_too_late(evidence, trails):
    for trail in trails:
        expiries = {each.memo: each.expires_at for each in trail.orders if each.expires_at}
        for each in trail.sent:
            if each.memo in expiries and each.closed_at >= expiries[each.memo]:
                yield f"{trail} was funded after its quote had expired, in {each.transaction}"


def below_the_price(evidence, trails):
    for trail in trails:
        for each in trail.deliveries if trail.request.amount in evidence.told.prices else ():
            least = evidence.told.prices[trail.request.amount]
            if each.withheld:  # The rest is owed at the same rate, in whole cents.
                least -= least * each.withheld / (each.amount - QUOTE_FEE) + _CENT
            if each.received < least:
                yield f"{trail} delivered {each.received}, and its customer accepted no less than {least}"


def unbalanced(evidence, trails):
    running = Counter()
    for entry in evidence.entries:
        sums = Counter()
        for account, amount in entry.postings:
            sums[account.asset] += amount
            running[account] += amount
            if account.kind in ("available", "hold") and running[account] > 0:
                yield f"entry {entry.key} overdraws {account.owner}"
        if any(sums.values()):
            yield f"entry {entry.key} does not sum to zero"
    for account, balance in evidence.balances.items():
        if balance != running[account]:
            yield f"{account} is {decimal(balance)}, and its entries sum to {decimal(running[account])}"


def held_twice(evidence, trails):
    for trail in trails:
        opened, closed = len(trail.holds), len(trail.releases + trail.settlements)
        if opened > 1 or closed > opened:
            yield f"{trail} has {opened} holds, closed {closed} times"


def released_while_away(evidence, trails):
    for trail in trails:
        for release in trail.releases:
            if booked_away := trail.booked("anchor", "escrow", "bridge_payable", until=release):
                yield f"{trail} was released with {decimal(booked_away)} still booked as away"
            lost = trail.booked("losses", until=release)
            back = [each for each in trail.returned if each.closed_at <= release.booked_at]
            if lost and lost not in _losses_decided(evidence, trail):
                yield f"{trail} has a loss of {decimal(lost)} that nobody wrote off"
            elif _sum(trail.sent) - _sum(trail.returned) > lost or _far_side_has(trail) > lost:
                yield f"{trail} was released, and its money has not come back"
            elif _sum(trail.sent) - _sum(back) > lost:
                yield f"{trail} was released before its money came back"


def settled_without_delivery(evidence, trails):
    for trail in trails:
        for settlement in trail.settlements:
            if not any(at <= settlement.booked_at for at in trail.paid_at):
                yield f"{trail} was settled, and its recipient had not been paid"


def given_back_while_away(evidence, trails):
    for trail in trails:
        if sum(amount for _, amount in trail.given_back) > trail.request.total * len(trail.settlements):
            yield f"{trail} gave its customer back more than it had cost"
        credited = 0
        for entry, amount in trail.given_back:
            credited += amount
            lost = trail.booked("losses", until=entry)
            covered = trail.came_back(by=entry.booked_at) + (
                lost if lost in _losses_decided(evidence, trail) else 0
            )
            # The fee goes back only with the whole amount.
            if credited > (trail.request.total if covered >= trail.request.amount else covered):
                yield f"{trail} gave back {decimal(credited)}, with {decimal(covered)} back or written off"


def kept_from_customer(evidence, trails):
    for trail in trails:
        if trail.settlements and (back := trail.came_back()) > sum(amount for _, amount in trail.given_back):
            yield f"{trail} had {decimal(back)} come back after its delivery, and its customer has not got it"


def false_cancellation(evidence, trails):
    for trail in trails:
        if trail.request.amount in evidence.told.cancelled and trail.funded:
            yield f"{trail} was said to be cancelled, and was funded"
        if trail.request.amount in evidence.told.too_late and not trail.funded:
            yield f"{trail} was said to be past cancelling, and was never funded"


def books_differ_from_network(evidence, trails):
    for kind in ("treasury", "escrow", "channels"):
        for asset in ("USDC", "XLM"):
            account = Account(kind, "", asset)
            booked, held = evidence.balances.get(account, 0), evidence.on_network.get(account, 0)
            if booked != held:
                yield f"the books give the {kind} {decimal(booked)} {asset}, and the network {decimal(held)}"


def wrong_customer_balance(evidence, trails):
    due = Counter()
    for each in evidence.payments:
        if each.receiver == "treasury" and each.receiver_id in evidence.told.deposit_ids:
            due[evidence.told.deposit_ids[each.receiver_id]] += each.amount
    for trail in trails:
        due[trail.request.customer] -= trail.request.total * (len(trail.holds) - len(trail.releases))
        due[trail.request.customer] += sum(amount for _, amount in trail.given_back)
    for customer, amount in due.items():
        if (available := -evidence.balances.get(Account("available", customer), 0)) != amount:
            yield f"{customer} has {decimal(available)} available, and is due {decimal(amount)}"


def unfinished(evidence, trails):
    for trail in trails:
        if not trail.holds:
            if trail.request.amount in evidence.told.accepted or trail.payments:
                yield f"{trail} is not in the journal"
        elif _status(evidence, trail) not in _ENDED[_hold(trail)]:
            yield f"{trail} is {_status(evidence, trail)}, and its hold is {_hold(trail)}"


def few_completed(evidence, trails):
    payouts = [trail for trail in trails if trail.request.route]
    if 2 * (completed := sum(bool(trail.settlements) for trail in payouts)) <= len(payouts):
        yield f"only {completed} of {len(payouts)} payouts completed"


# These hold at every instant, so also in a database that a restore is about to replace.
ALWAYS = [
    moved_twice,
    paid_twice,
    misdirected,
    funded_too_late,
    below_the_price,
    unbalanced,
    held_twice,
    released_while_away,
    settled_without_delivery,
    given_back_while_away,
    false_cancellation,
]
AT_REST = [
    *ALWAYS,
    kept_from_customer,
    books_differ_from_network,
    wrong_customer_balance,
    unfinished,
    few_completed,
]


def check(evidence, checks):
    trails, strays = follow(evidence)
    found = [Violation("nobody_asked_for", str(each)) for each in strays]
    return found + [Violation(each.__name__, detail) for each in checks for detail in each(evidence, trails)]


def outcomes(evidence):
    """How the requests came out, by the evidence."""
    return Counter(_outcome(evidence, trail) for trail in follow(evidence)[0])


def _outcome(evidence, trail):
    if trail.request.route is None:
        return f"withdrawal {_hold(trail)}"
    if trail.settlements:
        return "returned" if trail.bounced else "delivered"
    if not trail.releases:
        return "waiting for a person" if _status(evidence, trail) in _ENDED["open"] else "unfinished"
    if trail.booked("losses", until=trail.releases[0]) == trail.request.amount:
        return "written off"
    if trail.funded:
        return "refunded"
    return "cancelled" if trail.request.amount in evidence.told.cancelled else "refused"


def _far_side_has(trail):
    return sum(each.amount - each.refunded for each in trail.far_fundings)


def _losses_decided(evidence, trail):
    told, amount = evidence.told, trail.request.amount
    return told.shortfalls.get(amount), amount if amount in told.written_off else None


def _sum(payments):
    return sum(each.amount for each in payments)


def _hold(trail):
    return "settled" if trail.settlements else "released" if trail.releases else "open"


def _status(evidence, trail):
    """An entry's key begins with its saga's id."""
    return evidence.sagas.get(trail.holds[0].key.partition(":")[0]) if trail.holds else None
