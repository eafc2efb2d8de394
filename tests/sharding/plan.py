"""What a seed stands for: the requests, and the faults and commands that come between them."""

import random
from collections import Counter, deque
from itertools import cycle
from typing import NamedTuple

from tests.simulation.routes import FEE, UNIT

SHARDS = WORKERS = 3
MOST_REQUESTS = 100_000  # An amount ends in its request's number, so anybody's records name the request.
# The digit is the shard. Only employers deposit, so the others' money is in another shard's treasury.
EMPLOYERS = [f"employer-{shard}" for shard in range(SHARDS)]
EARNERS = [f"{name}-{shard}" for shard in range(SHARDS) for name in ("ash", "birch", "cedar")]
FROZEN = [f"frozen-{shard}" for shard in range(SHARDS)]
FAULTS = ["kill", "freeze", "reset", "black hole"]
_TOO_MUCH = 10**9 * UNIT


class Transfer(NamedTuple):
    source: str
    destination: str
    amount: int
    kind: str  # "ordinary", "too large" or "to a frozen customer"


class Payout(NamedTuple):
    source: str
    route: str
    amount: int
    kind: str  # "ordinary" or "to be refused"


class Repeat(NamedTuple):
    request: Transfer | Payout


class Deposit(NamedTuple):
    customer: str
    amount: int


class Fault(NamedTuple):
    kind: str
    worker: int
    shard: int  # For a partition.
    seconds: float


class Settle(NamedTuple):
    pass


class Plan(NamedTuple):
    steps: list
    most_under_way: int
    lease_seconds: int


def shard_of(customer):
    return int(customer[-1])


def plan_for(seed, count):
    """Each employer in turn gets a deposit and pays it out as wages, which earners pass on or withdraw."""
    chance, steps, requests = random.Random(seed), [], []
    # A guess at the balances, in which a credit counts only once it has had time to arrive.
    has, arriving = Counter(), deque()
    most_under_way, fault_every, lease_seconds = (100, 100, 4) if count > 1000 else (40, 35, 2)
    faults, era = _faults(chance, lease_seconds, long_ones=count > 1000), -(-count // SHARDS)
    for number in range(count):
        if number % era == 0:
            employer = EMPLOYERS[number // era]
            steps.append(Deposit(employer, (era * 50 + most_under_way * 100) * UNIT))
        if number % 2000 == count // 2 % 2000:
            steps.append(Settle())
        if number % fault_every == 20:
            steps.append(next(faults))
        while arriving and arriving[0][0] <= number:
            _, destination, amount = arriving.popleft()
            has[destination] += amount
        request = _request(chance, number, employer, has)
        if request.kind == "ordinary" and isinstance(request, Payout):
            has[request.source] -= request.amount + FEE
        elif request.kind == "ordinary":
            has[request.source] -= request.amount
            arriving.append((number + most_under_way * 3 // 2, request.destination, request.amount))
        requests.append(request)
        steps.append(request)
        if chance.random() < 0.1:  # Half of them race the first.
            steps.append(Repeat(chance.choice([request, chance.choice(requests)])))
    return Plan(steps, most_under_way, lease_seconds)


def _request(chance, number, employer, has):
    def about(units):
        return int(units) // MOST_REQUESTS * MOST_REQUESTS + number

    able, roll = [each for each in EARNERS if has[each] > 10 * UNIT], chance.random()
    if roll < 0.3 or not able:
        return Transfer(employer, chance.choice(EARNERS), about(chance.uniform(20, 100) * UNIT), "ordinary")
    source = chance.choice(able)
    other = chance.choice([each for each in EARNERS if each != source])
    amount = about(has[source] * chance.uniform(0.2, 0.7))
    if roll < 0.52:
        return Transfer(source, other, amount, "ordinary")
    if roll < 0.56:
        return Transfer(source, other, about(_TOO_MUCH), "too large")
    if roll < 0.62:
        return Transfer(source, chance.choice(FROZEN), about(amount / 4), "to a frozen customer")
    route = chance.choice(["mxn", "mxn", "ngn"])
    return Payout(source, route, amount, "ordinary" if roll < 0.94 else "to be refused")


def _faults(chance, lease_seconds, long_ones):
    """Some end within a lease and some outlast it. Long ones outlast the patience with a shard, too."""
    workers = cycle(range(WORKERS))
    while True:
        for kind in chance.sample(FAULTS, len(FAULTS)):
            seconds = 12 if long_ones and chance.random() < 0.1 else chance.uniform(0.25, 2) * lease_seconds
            yield Fault(kind, next(workers), chance.randrange(SHARDS), seconds)
