"""The routes that the simulation pays through. The workload, the settings and the checker all read this."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.simulation.accounts import clabe, iban, nuban

UNIT = 10**7
FEE = UNIT // 4
QUOTE_FEE = UNIT // 10  # What an anchor keeps of a quoted amount.


@dataclass(frozen=True)
class Route:
    anchors: tuple  # By their names in the sandbox, in the order that they are tried.
    currency: str
    account: Callable  # Given a request's number.
    leaves_hub: bool = False
    quotes: bool = False


ROUTES = {
    "mxn": Route(("mxn", "mxn-backup"), "MXN", clabe, quotes=True),
    "ngn": Route(("ngn",), "NGN", nuban, leaves_hub=True),
    "ngn-direct": Route(("ngn-direct",), "NGN", nuban),
    "eur": Route(("eur",), "EUR", iban, quotes=True),
}
ANCHORS = [anchor for route in ROUTES.values() for anchor in route.anchors]
QUOTING = [anchor for route in ROUTES.values() if route.quotes for anchor in route.anchors]
CAPPED = "mxn"


def decimal(stroops):
    return f"{'-' if stroops < 0 else ''}{abs(stroops) // UNIT}.{abs(stroops) % UNIT:07}"


def stroops(amount):
    whole, _, fraction = amount.partition(".")
    return int(whole + fraction.ljust(7, "0"))
