"""Where a payout's money is, by its entries: one sentence, and the stations of one picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from corridor.console.rendering import money
from corridor.console.words import state_of
from corridor.plain import Json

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


def whereabouts(payout: Json, *, came_back: Decimal, signed: bool) -> Whereabouts:
    """`came_back`: refunds that are seen, but not booked to it. `signed`: a payment may be in flight."""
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
    payout: Json, kinds: set[str], leaves_hub: bool, came_back: Decimal, signed: bool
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

    def worth(units: Decimal) -> str:
        return f"{money(units)} {payout['asset']}"

    lost, given_back = _sum(payout, "debits", "losses"), _sum(payout, "credits", f"available:{customer}")
    if kinds & {"release", "returned"}:
        if lost:
            return "customer", f"{back}, and the company bore a loss of {worth(lost)}."
        how = {"returned": "it bounced after its delivery", "refunded": "the anchor refunded it"}
        return "customer", f"{back}: {how.get(payout['outcome'], 'nothing reached the anchor')}."

    with_anchor = max(Decimal(payout["amount"]) - given_back - came_back, Decimal(0))
    split = f"{worth(with_anchor)} is with {anchor}" + (
        f", {worth(came_back)} has come back to {refunded_to[1]}" if came_back else ""
    )
    if payout["outcome"] == "returned":
        place, where = (
            ("anchor", split)
            if with_anchor
            else (refunded_to[0], f"the money has come back to {refunded_to[1]}")
        )
        earlier = f" {customer} has had {worth(given_back)} back already." if given_back else ""
        return (
            place,
            f"The delivery bounced: {where}, and {customer} is repaid once a person decides.{earlier}",
        )
    if "delivered" in kinds:
        local = payout["delivered_amount"] and f"{money(payout['delivered_amount'])} {payout['currency']}"
        part = f", and {worth(given_back)} came back to {customer}" if given_back else ""
        since = f" Since then {worth(came_back)} has reached {refunded_to[1]}, and waits for a person."
        return "recipient", f"{local or amount} was delivered to {recipient} by {anchor}{part}." + (
            since if came_back else ""
        )

    is_accounted_for = bool(kinds & {"refund", "refund.simulated", "write_off"})
    is_undoing = any(each["status"] == "failed" for each in payout["steps"])
    if _furthest(kinds) == "anchor" and not is_accounted_for:
        until = "a person decides" if payout["status"] == "manual_review" else "it is delivered"
        if with_anchor:
            return "anchor", f"{split}, {held} until {until}."
        refund = f"A refund of {worth(came_back)} from {anchor}"
        return refunded_to[0], f"{refund} has reached {refunded_to[1]}, {held} until a person decides."
    loss = f" The company bears a loss of {worth(lost)}." if lost else ""
    if "bridge.send" in kinds and "bridge.refund" not in kinds and (left := Decimal(payout["amount"]) - lost):
        way = "back to the treasury" if is_undoing else f"to {anchor}"
        stuck = "stuck " if payout["status"] == "stuck" else ""
        return "escrow", f"{worth(left)} is {stuck}in escrow on its way {way}, {held}.{loss}"
    if is_undoing:
        return "hold", f"{_total(payout)} is on hold, and is about to go back to {customer}'s balance.{loss}"
    if payout["status"] == "manual_review":  # The network may show a payment that the books do not.
        return "hold", f"{_total(payout)} of {customer}'s is on hold, and no payment of it is on the books."
    if signed:
        return "treasury", f"A payment of {amount} from the treasury is signed and may have left, {held}."
    until = " until a second person approves it" if state_of(payout) == "needs_approval" else ""
    return "hold", f"{_total(payout)} of {customer}'s is on hold{until}, and nothing has left the treasury."


def _sum(payout: Json, side: str, account: str) -> Decimal:
    return sum((Decimal(each[side].get(account, 0)) for each in payout["entries"]), Decimal(0))


def _total(payout: Json) -> str:
    return f"{money(Decimal(payout['amount']) + Decimal(payout['fee']))} {payout['asset']}"
