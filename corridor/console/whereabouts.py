"""Where a payout's money is, by its entries: one sentence, and the stations of one picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from corridor.console.rendering import money
from corridor.console.words import state_of

Json = dict[str, Any]

_PLACES = ("customer", "hold", "treasury", "escrow", "anchor", "recipient")


@dataclass(frozen=True)
class Station:
    place: str
    state: str  # `here`, `passed`, `left` on its way back, `ahead`, or `unused` on this route.
    note: str
    simulated: bool


@dataclass(frozen=True)
class Whereabouts:
    place: str
    sentence: str
    stations: Sequence[Station]


def whereabouts(payout: Json, *, came_back: bool, signed: bool) -> Whereabouts:
    """`came_back`: a refund has been seen, but not booked to it. `signed`: a payment may be in flight."""
    kinds = {each["kind"] for each in payout["entries"]}
    leaves_hub = any(each["name"] == "bridge.simulated" for each in payout["steps"])
    place, sentence = _locate(payout, kinds, leaves_hub, came_back, signed)
    here, furthest = _PLACES.index(place), _PLACES.index(_furthest(kinds))
    recipient = payout["recipient"] or {"name": ""}
    notes = {
        "customer": payout["customer"],
        "hold": "released" if "release" in kinds else "settled" if "delivered" in kinds else _total(payout),
        "treasury": "on Stellar",
        "escrow": "on Stellar" if leaves_hub else "not on this route",
        "anchor": payout["anchor"],
        "recipient": recipient["name"],
    }

    def state(at: int) -> str:
        if _PLACES[at] == "escrow" and not leaves_hub:
            return "unused"
        return "here" if at == here else "passed" if at < here else "left" if at <= furthest else "ahead"

    stations = [
        Station(each, state(at), notes[each], leaves_hub and each == "anchor")
        for at, each in enumerate(_PLACES)
    ]
    return Whereabouts(place, sentence, stations)


def _furthest(kinds: set[str]) -> str:
    if "delivered" in kinds:
        return "recipient"
    if kinds & {"funding", "funding.simulated"}:
        return "anchor"
    return "escrow" if "bridge.send" in kinds else "hold"


def _locate(
    payout: Json, kinds: set[str], leaves_hub: bool, came_back: bool, signed: bool
) -> tuple[str, str]:
    amount, customer, anchor = (
        f"{money(payout['amount'])} {payout['asset']}",
        payout["customer"],
        payout["anchor"],
    )
    recipient = payout["recipient"]["name"] if payout["recipient"] else "the recipient"
    refunded_to = ("escrow", "the far side of the bridge") if leaves_hub else ("treasury", "the treasury")
    back = f"{_total(payout)} is back in {customer}'s balance"
    held = f"and {_total(payout)} of {customer}'s stays on hold"

    if kinds & {"release", "returned"}:
        if lost := sum(Decimal(each["debits"].get("losses", 0)) for each in payout["entries"]):
            return (
                "customer",
                f"{back}, and the company bore a loss of {money(Decimal(lost))} {payout['asset']}.",
            )
        how = {"returned": "it bounced after its delivery", "refunded": "the anchor refunded it"}
        return "customer", f"{back}: {how.get(payout['outcome'], 'nothing reached the anchor')}."
    if payout["outcome"] == "returned":
        place, where = (
            (refunded_to[0], f"has come back to {refunded_to[1]}")
            if came_back
            else ("anchor", f"is with {anchor}")
        )
        return (
            place,
            f"The delivery bounced: the money {where}, and {customer} is repaid once a person decides.",
        )
    if "delivered" in kinds:
        local = payout["delivered_amount"] and f"{money(payout['delivered_amount'])} {payout['currency']}"
        given_back = sum(
            Decimal(each["credits"].get(f"available:{customer}", 0)) for each in payout["entries"]
        )
        part = (
            f", and {money(Decimal(given_back))} {payout['asset']} came back to {customer}"
            if given_back
            else ""
        )
        return "recipient", f"{local or amount} was delivered to {recipient} by {anchor}{part}."

    is_accounted_for = bool(kinds & {"refund", "refund.simulated", "write_off"})
    is_undoing = any(each["status"] == "failed" for each in payout["steps"])
    if _furthest(kinds) == "anchor" and not is_accounted_for:
        if came_back:
            return refunded_to[
                0
            ], f"A refund from {anchor} has reached {refunded_to[1]}, {held} until a person decides."
        until = "a person decides" if payout["status"] == "manual_review" else "it is delivered"
        return "anchor", f"{amount} is with {anchor}, {held} until {until}."
    if "bridge.send" in kinds and "bridge.refund" not in kinds:
        way = "back to the treasury" if is_undoing else f"to {anchor}"
        stuck = "stuck " if payout["status"] == "stuck" else ""
        return "escrow", f"{amount} is {stuck}in escrow on its way {way}, {held}."
    if is_undoing:
        return "hold", f"{_total(payout)} is on hold, and is about to go back to {customer}'s balance."
    if payout["status"] == "manual_review":  # The network may show a payment that the books do not.
        return "hold", f"{_total(payout)} of {customer}'s is on hold, and no payment of it is on the books."
    if signed:
        return "treasury", f"A payment of {amount} from the treasury is signed and may have left, {held}."
    until = " until a second person approves it" if state_of(payout) == "needs_approval" else ""
    return "hold", f"{_total(payout)} of {customer}'s is on hold{until}, and nothing has left the treasury."


def _total(payout: Json) -> str:
    return f"{money(Decimal(payout['amount']) + Decimal(payout['fee']))} {payout['asset']}"
