"""Every check can fail: each case spoils one thing in the evidence of three payouts that went well."""

from collections import Counter
from decimal import Decimal

import pytest

from tests.simulation.checker import AT_REST, check, outcomes
from tests.simulation.evidence import Account, Delivery, Entry, Evidence, FarFunding, Order, Payment, Told
from tests.simulation.plan import Request
from tests.simulation.reach import paths_taken
from tests.simulation.routes import FEE, UNIT

PAID, PAID_FAR = Request(1, "acme", "mxn"), Request(2, "acme", "ngn")
REFUSED = Request(3, "acme", "ngn", "Test Refuse")
DEPOSIT = 100 * UNIT
TREASURY, ESCROW, ANCHOR, FEES = map(Account, ("treasury", "escrow", "anchor", "fees"))
SUSPENSE, LOSSES = Account("suspense"), Account("losses")
AVAILABLE, HOLD = Account("available", "acme"), Account("hold", "acme")


def book(evidence, request, debit, credit, amount, fee=0):
    postings = [(debit, amount + fee), (credit, -amount), *([(FEES, -fee)] if fee else [])]
    evidence.entries.append(Entry(len(evidence.entries), f"{request.key}:step", request.key, 10, postings))
    for account, each in postings:
        evidence.balances[account] += each


def move(evidence, sender, receiver, amount, receiver_id=None, memo=None):
    evidence.payments.append(Payment(sender, receiver, amount, 9, "a hash", receiver_id, memo))
    evidence.on_network[Account(sender)] -= amount
    evidence.on_network[Account(receiver)] += amount


@pytest.fixture
def evidence():
    requests = {each.amount: each for each in (PAID, PAID_FAR, REFUSED)}
    told = Told({"7": "acme"}, requests, set(requests))
    sagas = {PAID.key: "completed", PAID_FAR.key: "completed", REFUSED.key: "compensated"}
    deliveries = [Delivery(each.route, each.name, each.amount, 9, Decimal(84)) for each in (PAID, PAID_FAR)]
    found = Evidence(told, [], [FarFunding(PAID_FAR.amount, 0)], deliveries, Counter(), [], Counter(), sagas)
    move(found, "a customer", "treasury", DEPOSIT, "7")
    book(found, Request(0, "acme", None), TREASURY, AVAILABLE, DEPOSIT)
    for request, payee, account in (
        (PAID, "anchor mxn", ANCHOR),
        (PAID_FAR, "escrow", ESCROW),
        (REFUSED, "escrow", ESCROW),
    ):
        book(found, request, AVAILABLE, HOLD, request.total)
        move(found, "treasury", payee, request.amount, memo=request.key)
        book(found, request, account, TREASURY, request.amount)
    book(found, PAID, HOLD, ANCHOR, PAID.amount, FEE)
    book(found, PAID_FAR, HOLD, Account("bridge_payable"), PAID_FAR.amount, FEE)
    move(found, "escrow", "treasury", REFUSED.amount)
    book(found, REFUSED, TREASURY, ESCROW, REFUSED.amount)
    book(found, REFUSED, HOLD, AVAILABLE, REFUSED.total)
    found.orders.append(Order("mxn", PAID.amount, PAID.key, opened_at=5, expires_at=9.5))
    told.prices[PAID.amount] = Decimal(84)
    return found


def change(records, position, **changes):
    records[position] = records[position]._replace(**changes)


def write_off(evidence):
    """In place of the refused payout's way back."""
    evidence.far_fundings.append(FarFunding(REFUSED.amount, 0))
    evidence.payments.pop()
    loss = [(Account("losses"), REFUSED.amount), (Account("bridge_payable"), -REFUSED.amount)]
    change(evidence.entries, -2, postings=loss)
    for balances in (evidence.balances, evidence.on_network):
        balances.update({TREASURY: -REFUSED.amount, ESCROW: REFUSED.amount})
    evidence.balances.update(dict(loss))


def refund(evidence, amount):
    """Of the delivered payout on the hub."""
    move(evidence, "anchor mxn", "treasury", amount, memo=PAID.key)
    book(evidence, Request(0, "acme", None), TREASURY, SUSPENSE, amount)


def pass_on(evidence, amount, debit=SUSPENSE):
    book(evidence, PAID, debit, AVAILABLE, amount)


def return_short(evidence):
    refund(evidence, PAID.amount - UNIT)
    pass_on(evidence, PAID.amount - UNIT)
    pass_on(evidence, UNIT, LOSSES)
    pass_on(evidence, FEE, FEES)


CASES = [
    ("moved_twice", lambda e: move(e, "treasury", "anchor mxn-backup", PAID.amount)),
    ("paid_twice", lambda e: e.deliveries.append(e.deliveries[0]._replace(anchor="mxn-backup"))),
    ("funded_too_late", lambda e: change(e.orders, 0, expires_at=9)),
    ("below_the_price", lambda e: change(e.deliveries, 0, received=Decimal("83.99"))),
    ("below_the_price", lambda e: change(e.deliveries, 0, received=Decimal(49), withheld=2 * UNIT)),
    ("given_back_while_away", lambda e: (refund(e, UNIT), pass_on(e, UNIT + 1))),
    ("given_back_while_away", lambda e: (refund(e, UNIT), pass_on(e, UNIT), pass_on(e, UNIT))),
    ("given_back_while_away", lambda e: (refund(e, UNIT), pass_on(e, UNIT), pass_on(e, FEE, FEES))),
    ("given_back_while_away", lambda e: (refund(e, 1), pass_on(e, 1), change(e.payments, -1, closed_at=11))),
    ("given_back_while_away", return_short),
    ("kept_from_customer", lambda e: refund(e, UNIT)),
    ("kept_from_customer", lambda e: change(e.far_fundings, 0, refunded=UNIT)),
    ("released_while_away", lambda e: change(e.payments, -1, amount=REFUSED.amount - 1, memo=REFUSED.key)),
    ("nobody_asked_for", lambda e: move(e, "treasury", "wallet", 1)),
    ("nobody_asked_for", lambda e: book(e, PAID, AVAILABLE, HOLD, 1)),
    ("moved_twice", lambda e: move(e, "treasury", "anchor mxn", PAID.amount)),
    ("moved_twice", lambda e: move(e, "escrow", "treasury", REFUSED.amount)),
    ("moved_twice", lambda e: e.far_fundings.append(e.far_fundings[0])),
    ("paid_twice", lambda e: e.deliveries.append(e.deliveries[0])),
    ("misdirected", lambda e: change(e.payments, 1, receiver="anchor ngn")),
    ("misdirected", lambda e: change(e.deliveries, 0, recipient="Another One")),
    ("misdirected", lambda e: move(e, "escrow", "treasury", PAID_FAR.amount)),
    ("unbalanced", lambda e: e.entries[0].postings.append((Account("capital"), -1))),
    ("unbalanced", lambda e: e.balances.update({FEES: 1})),
    ("unbalanced", lambda e: e.entries.append(e.entries.pop(0))),
    ("held_twice", lambda e: book(e, REFUSED, AVAILABLE, HOLD, REFUSED.total)),
    ("held_twice", lambda e: book(e, PAID, HOLD, AVAILABLE, PAID.total)),
    ("released_while_away", lambda e: e.payments.pop()),
    ("released_while_away", lambda e: change(e.payments, -1, closed_at=11)),
    ("released_while_away", lambda e: change(e.entries, -2, id=99)),
    ("released_while_away", lambda e: e.far_fundings.append(FarFunding(REFUSED.amount, 0))),
    ("released_while_away", write_off),
    ("released_while_away", lambda e: (e.payments.pop(), e.told.written_off.add(REFUSED.amount))),
    ("settled_without_delivery", lambda e: e.deliveries.pop()),
    ("settled_without_delivery", lambda e: change(e.deliveries, 0, at=11)),
    ("given_back_while_away", lambda e: book(e, PAID, FEES, AVAILABLE, PAID.total)),
    ("given_back_while_away", lambda e: book(e, PAID_FAR, FEES, AVAILABLE, PAID_FAR.total)),
    ("given_back_while_away", lambda e: book(e, REFUSED, FEES, AVAILABLE, REFUSED.total)),
    ("false_cancellation", lambda e: e.told.cancelled.add(PAID.amount)),
    ("false_cancellation", lambda e: e.told.cancelled.add(PAID_FAR.amount)),
    ("false_cancellation", lambda e: e.told.too_late.add(REFUSED.amount)),
    ("books_differ_from_network", lambda e: e.on_network.update({ESCROW: 1})),
    ("books_differ_from_network", lambda e: e.on_network.update({Account("channels", "", "XLM"): 1})),
    ("wrong_customer_balance", lambda e: book(e, PAID, AVAILABLE, FEES, 1)),
    ("unfinished", lambda e: e.sagas.update({PAID.key: "running"})),
    ("unfinished", lambda e: e.entries.pop()),
    ("unfinished", lambda e: e.entries.pop(1)),
    ("few_completed", lambda e: e.entries.pop(-3)),
]


def test_sound_evidence_passes(evidence):
    assert check(evidence, AT_REST) == []
    assert outcomes(evidence) == {"delivered": 2, "refused": 1}


def test_a_person_may_write_money_off(evidence):
    write_off(evidence)
    evidence.told.written_off.add(REFUSED.amount)
    assert check(evidence, AT_REST) == []
    assert outcomes(evidence) == {"delivered": 2, "written off": 1}


def test_a_partial_refund_is_passed_on(evidence):
    change(evidence.deliveries, 0, received=Decimal("49.71"), withheld=2 * UNIT)
    refund(evidence, 2 * UNIT)
    pass_on(evidence, 2 * UNIT)
    assert check(evidence, AT_REST) == []
    assert paths_taken(evidence) == {"partial refund": 1, "delivery at an accepted price": 1}


def test_a_person_may_make_up_a_short_return(evidence):
    return_short(evidence)
    evidence.told.shortfalls[PAID.amount] = UNIT
    assert check(evidence, AT_REST) == []
    assert paths_taken(evidence) == {"return": 1, "delivery at an accepted price": 1}


@pytest.mark.parametrize(("name", "spoil"), CASES)
def test_spoiled_evidence_fails(evidence, name, spoil):
    spoil(evidence)
    assert name in {each.check for each in check(evidence, AT_REST)}


def test_every_check_has_a_case():
    assert {each.__name__ for each in AT_REST} <= {name for name, _ in CASES}
