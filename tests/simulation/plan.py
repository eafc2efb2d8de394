"""All that a seed decides: the workload, and the schedule of faults."""

from dataclasses import dataclass
from random import Random

from tests.simulation.routes import ANCHORS, FEE, QUOTING, ROUTES, UNIT

CUSTOMERS = ("acme", "birch", "cobalt", "delta")
WORKERS = 3
MOST_PAYOUTS = 50_000  # A request's number has to fit below the fee's last digit.

_AWKWARD_NAMES = [
    f"Test {each}"
    for each in (
        *("Refuse", "Refuse", "Fail", "Silent", "Unseen", "Info", "Update", "Processing"),
        *("Refund", "Short", "Partial", "Return", "Return"),
    )
]
_PAYOUTS_PER_DECK = 2500


@dataclass(frozen=True)
class Request:
    """Its amount ends in its number, which ties every payment, order and hold to it."""

    number: int
    customer: str
    route: str | None  # None for a withdrawal.
    name: str = "Some One"
    units: int = 5
    cancel_after: float | None = None  # Seconds.
    price: str | None = None  # How the customer fixes one: by "quote" or by "min_receive".

    @property
    def key(self):
        return f"request-{self.number}"

    @property
    def amount(self):
        return self.units * UNIT + self.number

    @property
    def total(self):
        return self.amount + (FEE if self.route else 0)


@dataclass(frozen=True)
class Event:
    after: int  # It begins once this many requests have been made.
    action: str  # A function in faults.py.
    arguments: dict

    def __str__(self):
        arguments = " ".join(f"{name}={value!r}" for name, value in self.arguments.items())
        return f"after request {self.after:>5}: {self.action} {arguments}".rstrip()


@dataclass(frozen=True)
class Plan:
    seed: int
    requests: list[Request]
    schedule: list[Event]
    window: int = 50  # Clients hold back while this many sagas are under way.
    channels: int = 16
    ledger_seconds: float = 0.1
    envelope_seconds: int = 5
    lease_seconds: float = 1.5
    deadline_seconds: float = 5

    @property
    def cap(self):
        """On what one anchor may have of ours: a few payouts' worth, and more than any one."""
        return max(15 * self.window, 750) * UNIT


def plan_for(seed, payouts):
    dice = Random(seed)
    requests = _workload(dice, payouts)
    window = min(max(payouts // 10, 30), 600)
    return Plan(
        seed,
        requests,
        _schedule(dice, len(requests), window),
        window=window,
        channels=min(window // 2, 290),
        ledger_seconds=0.1 if window < 200 else 0.5,
        lease_seconds=1.5 if window < 200 else 3,
    )


def _workload(dice, payouts):
    # Quotes and a login for each recipient double a payout's cost, and a long round has enough of them.
    weight = 3 if payouts > _PAYOUTS_PER_DECK else 0
    pool = [*ROUTES, *[name for name, route in ROUTES.items() if not route.quotes] * weight]
    routes = [dice.choice(pool) for _ in range(payouts)] + [None] * (payouts // 50)
    dice.shuffle(routes)
    return [
        Request(
            number,
            dice.choice(CUSTOMERS),
            route,
            name=dice.choice(_AWKWARD_NAMES) if dice.random() < 0.14 else f"Recipient {number}",
            units=dice.randint(1, 500),
            cancel_after=round(dice.random() ** 2, 2) if route and dice.random() < 0.04 else None,
            price=dice.choice(["quote", "min_receive", None, None])
            if route and ROUTES[route].quotes
            else None,
        )
        for number, route in enumerate(routes, start=1)
    ]


def _schedule(dice, requests, window):
    # Nothing begins so late that no traffic is left for it to hit.
    first, last = window // 2, max(requests - window, window // 2)
    events = [
        Event(dice.randint(first, last), action, arguments)
        for _ in range(max(requests // _PAYOUTS_PER_DECK, 1))
        for action, arguments in _deck(dice, burst=max(window // 25, 3))
    ]
    backup = dice.randint(first, max(last - 2 * window, first))
    restore = min(backup + dice.randint(window, 2 * window), last)
    events.append(Event(backup, "back_up", {}))
    for again in range(dice.choice([1, 1, 2])):  # A second comes before the first has been digested.
        arguments = {"in_flight": 3, "stale_reads": dice.randint(5, 25), "cancel_share": 0.1}
        events.append(Event(restore + again, "restore", arguments))
    return sorted(events, key=lambda event: event.after)


def _deck(dice, burst):
    """One of every fault."""

    def seconds(least, most):
        return round(dice.uniform(least, most), 1)

    def some():
        return dice.randint(burst // 2 + 1, burst)

    for fault in ("lost request", "lost reply", "504"):
        for wire in ("submissions", "far side", *ANCHORS):
            yield "spoil", {"wire": wire, "fault": fault, "times": some()}
        # Few, since one failed reading sends every saga that shared it to sleep.
        yield "spoil", {"wire": "horizon", "fault": fault, "times": dice.randint(1, 3)}
    for fault in ("TRY_AGAIN_LATER", "false tx_bad_seq"):
        yield "spoil", {"wire": "submissions", "fault": fault, "times": 2 * some()}
    for head_too in (False, True):
        yield "lag", {"ledgers": dice.randint(2, 12), "times": dice.randint(4, 10), "head_too": head_too}
    for wire in ("submissions", "far side"):
        yield "delay", {"wire": wire, "times": some(), "most_seconds": seconds(1, 6)}
        for race in (False, True):
            yield "cancel_in_flight", {"wire": wire, "times": dice.randint(2, 4), "race": race}
    for bid in (dice.randint(200, 9000), dice.randint(20_000, 90_000)):  # Below our cap, and above it.
        yield "surge", {"bid": bid, "ledgers": dice.randint(3, 7)}
    yield "rate_limit", {"wire": "horizon"}
    yield "rate_limit", {"wire": dice.choice(["far side", *ANCHORS])}
    yield "outage", {"anchor": dice.choice(ANCHORS), "seconds": seconds(0.5, 3)}
    yield "outage_in_flight", {"anchor": ROUTES["mxn"].anchors[0], "seconds": seconds(3, 7)}
    for anchor in QUOTING:
        yield "shorten_quotes", {"anchor": anchor, "seconds": seconds(3, 4)}
        yield (
            "move_rate",
            {"anchor": anchor, "percent": dice.choice([-2, -1, 1, 2]), "seconds": seconds(1, 4)},
        )
    for _ in range(2):
        yield "crash", {"worker": dice.randrange(WORKERS)}
        yield "stall", {"worker": dice.randrange(WORKERS), "leases": seconds(1.2, 2)}
    yield "pause", {"route": dice.choice([None, *ROUTES]), "seconds": seconds(0.3, 1.5)}
    yield "deposit", {"customer": dice.choice(CUSTOMERS), "units": dice.randint(1, 1000)}
