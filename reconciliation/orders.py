"""How an order came out by the books, against what its anchor says of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from anchors import Order, Stage
from ledger import UNIT, format_amount


@dataclass(frozen=True)
class Expected:
    asset: str
    amount: int
    outcome: str  # For people to read.
    funded: bool
    delivered: bool | None  # None once a return has been opened: anchors call that either.
    refund_known: bool


class Disagreement(NamedTuple):
    fingerprint: str
    cause: str


def disagreement(expected: Expected, order: Order) -> Disagreement | None:
    """None if the anchor's word fits the books. It has all the differences, so that none hides another."""
    found = dict(_differences(expected, order))
    if not found:
        return None
    return Disagreement(f"{order.stage.name.lower()}: {', '.join(found)}", " ".join(found.values()))


def _differences(expected: Expected, order: Order) -> Iterator[tuple[str, str]]:
    booked, said = f"The books have it {expected.outcome}", f"the anchor says {order.status[:60]!a}"
    delivered = order.stage is Stage.DELIVERED
    if expected.delivered and not delivered:
        yield "not delivered", f"{booked}, but {said}."
    if expected.delivered is False and delivered and not (order.refunded and expected.refund_known):
        yield "given back", f"{booked}, with the customer's money given back, but {said}."
    if not expected.funded:
        return
    if order.amount_in is not None and order.amount_in != Decimal(expected.amount) / UNIT:
        yield (
            f"got {order.amount_in.normalize()}",
            f"We sent {format_amount(expected.amount)}, but the anchor says that it got {order.amount_in}.",
        )
    if order.asset_in not in (None, expected.asset):
        yield (
            f"got {order.asset_in!a}",
            f"We sent {expected.asset}, but the anchor says that it got {order.asset_in!a}.",
        )
    if order.refunded and not expected.refund_known:
        yield "refunded", f"{booked}, with no refund, but the anchor says that it refunded."


def is_final(expected: Expected, order: Order) -> bool:
    """Whether the anchor need not be asked again. An order that was never funded may stay open for ever."""
    has_ended = order.stage in (Stage.DELIVERED, Stage.FAILED) or not expected.funded
    return has_ended and disagreement(expected, order) is None
