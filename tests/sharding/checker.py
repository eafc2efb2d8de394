"""What must be true once all has come to rest. It asks Corridor for no verdict, and imports none of it."""

from collections import Counter, defaultdict
from itertools import product

from tests.sharding.plan import SHARDS, Payout, Transfer, shard_of
from tests.simulation.routes import FEE

# An ordinary transfer may find too little money, or run out of time behind a partition.
_MAY_END = {
    (Transfer, "ordinary"): {"COMPLETED", "ABORTED", "COMPENSATED"},
    (Transfer, "too large"): {"ABORTED"},
    (Transfer, "to a frozen customer"): {"COMPENSATED", "ABORTED"},
    (Payout, "ordinary"): {"delivered"},
    (Payout, "to be refused"): {"refused"},
}


def violations(evidence):
    """By the name of each rule that is broken."""
    return {rule.__name__: found for rule in RULES if (found := list(rule(evidence)))}


def ends(evidence):
    """Each accepted request, with its reference and its outcome."""
    for request, answers in evidence.told.accepted.items():
        its_id, reference = min(answers)
        yield request, reference, evidence.outcomes.get(its_id)


def each_request_is_one_saga_with_a_fitting_end(evidence):
    accepted = evidence.told.accepted
    yield from (f"{request} was given {ids}" for request, ids in accepted.items() if len(ids) > 1)
    for each in evidence.outcomes.keys() - {its_id for ids in accepted.values() for its_id, _ in ids}:
        yield f"nobody was told of {each}"
    for request, _, outcome in ends(evidence):
        if outcome not in _MAY_END[type(request), request.kind]:
            yield f"{request} is {outcome}"


def a_transfer_has_one_debit_and_one_credit_or_neither(evidence):
    booked = defaultdict(list)
    for each in evidence.postings:
        if each.entry.startswith("transfer.") and each.account != "clearing":
            booked[each.reference].append((each.entry, each.shard, each.owner, each.amount))
    for request, reference, outcome in ends(evidence):
        if isinstance(request, Transfer):
            source, destination, amount, _ = request
            debit = "transfer.debit", shard_of(source), source, amount
            wanted = {
                "COMPLETED": [("transfer.credit", shard_of(destination), destination, -amount), debit],
                "COMPENSATED": [debit, ("transfer.returned", shard_of(source), source, -amount)],
            }
            if (found := sorted(booked.pop(reference, []))) != wanted.get(outcome, []):
                yield f"{request} is {outcome}, with {found}"
    yield from (f"nobody asked for {found}" for found in booked.values())


def a_delivered_payout_was_delivered_once_and_no_other_at_all(evidence):
    wanted = Counter(each.amount for each in _delivered(evidence))
    yield from _differences("deliveries of", Counter(evidence.deliveries), wanted)


def balances_follow_from_outcomes(evidence):
    implied = evidence.told.deposits.copy()
    for request, _, outcome in ends(evidence):
        if outcome == "COMPLETED":
            implied[request.source] -= request.amount
            implied[request.destination] += request.amount
        elif outcome == "delivered":
            implied[request.source] -= request.amount + FEE
    wanted = Counter({(shard_of(name), "available", name): -amount for name, amount in implied.items()})
    yield from _differences("the balance of", _of_kinds(evidence, "available", "hold"), wanted)


def balances_follow_from_the_journal(evidence):
    summed = Counter()
    for each in evidence.postings:
        summed[each.shard, each.account, each.owner] += each.amount
    yield from _differences("the balance of", evidence.balances, summed)


def the_total_is_conserved_and_is_on_stellar(evidence):
    """What was delivered off the hub stays in an escrow, and is owed to the far side."""
    delivered = _delivered(evidence)
    left = evidence.told.deposits.total() - sum(each.amount for each in delivered)
    off_hub = sum(each.amount for each in delivered if each.route == "ngn")
    found = Counter({"customers and fees": -_of_kinds(evidence, "available", "hold", "fees").total()})
    for (_, kind, _), amount in evidence.on_stellar.items():
        found[kind] += amount
    wanted = Counter({"customers and fees": left, "treasury": left, "escrow": off_hub})
    yield from _differences("the total of", found, wanted)
    yield from _differences("the books'", _of_kinds(evidence, "treasury", "escrow"), evidence.on_stellar)


def clearing_nets_to_zero_and_is_what_is_still_owed(evidence):
    owed = Counter()
    for request, _, outcome in ends(evidence):
        if outcome == "COMPLETED":
            owed[shard_of(request.source), shard_of(request.destination)] += request.amount
    for payer, payee, amount in evidence.settlements:
        owed[payer, payee] -= amount
    wanted = Counter()
    for payer, payee in product(range(SHARDS), repeat=2):
        wanted[payer, "clearing", f"to-{payee}"] = -owed[payer, payee]
        wanted[payee, "clearing", f"from-{payer}"] = owed[payer, payee]
    yield from _differences("the balance of", _of_kinds(evidence, "clearing"), wanted)


RULES = [
    each_request_is_one_saga_with_a_fitting_end,
    a_transfer_has_one_debit_and_one_credit_or_neither,
    a_delivered_payout_was_delivered_once_and_no_other_at_all,
    balances_follow_from_outcomes,
    balances_follow_from_the_journal,
    the_total_is_conserved_and_is_on_stellar,
    clearing_nets_to_zero_and_is_what_is_still_owed,
]


def _delivered(evidence):
    return [request for request, _, outcome in ends(evidence) if outcome == "delivered"]


def _of_kinds(evidence, *kinds):
    return Counter({name: amount for name, amount in evidence.balances.items() if name[1] in kinds})


def _differences(what, found, wanted):
    for name in found.keys() | wanted.keys():
        if found[name] != wanted[name]:
            yield f"{what} {name}: {found[name]}, and not {wanted[name]}"
