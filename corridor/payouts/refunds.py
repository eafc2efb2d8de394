"""Money that has come back from an anchor, as the rail that funded it shows. Its word is not enough."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from sqlalchemy import text

from anchors import Order
from bridge.history import SeenPayment, claim_payment, payments_named, payments_where
from bridge.movement import source_tag
from corridor.errors import CorridorError
from corridor.identities import source_id
from corridor.payouts.entries import Entries
from corridor.payouts.funding import far_side_of
from corridor.payouts.outcomes import Outcome
from corridor.payouts.terms import PayoutStep, Terms
from ledger import Kind, format_amount

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection

    from corridor.app import Corridor

_FUNDING = "p.tag = :tag and p.claim = 'movement'"
_NAMING_IT = "p.claim = 'suspense' and p.sender = :anchor and p.memo = :memo"
_TO_ITS_ID = "p.claim = 'suspense' and p.sender = :anchor and p.receiver_id = :id"
# The payouts that a payment names: by the source id that it is sent to, or else by the funding's memo.
_NAMED = """
    select m.reference, o.id::text as payout, o.outcome, p.receiver as anchor
    from movements m
    join stellar_payments p on p.tag = m.tag and p.claimed_by = m.key
    join payouts o on o.id = left(m.key, 36)::uuid
    where m.kind = 'funding' and m.{column} = :name
"""


@dataclass(frozen=True)
class Refunds:
    amount: int = 0
    payments: Sequence[SeenPayment] = field(default=())  # On Stellar. The far side only gives a sum.


async def seen(
    app: "Corridor", terms: Terms, state: dict[str, Any], order: Order | None, chosen: Sequence[str] = ()
) -> Refunds:
    """The unused refunds of a payout. `chosen` names the payments instead, for those that do not name it."""
    if "funded_at" not in state:
        return Refunds()
    if terms.leaves_hub:
        if chosen:
            raise CorridorError("this payout was funded on the far side, so no Stellar payment is its refund")
        far_funding = await far_side_of(app).look_up(terms.reference)
        return Refunds(far_funding.refunded if far_funding else 0)
    its_id, named = source_id(terms.reference), order.refund_transactions if order else ()
    async with app.database.connect() as connection:
        (funding,) = await payments_where(connection, _FUNDING, tag=source_tag(its_id))
        found = [each for name in chosen or named for each in await payments_named(connection, name)]
        if not chosen:
            found += await payments_where(connection, _NAMING_IT, anchor=funding.receiver, memo=funding.memo)
            found += await payments_where(connection, _TO_ITS_ID, anchor=funding.receiver, id=str(its_id))
        usable = {}
        for each in found:
            fault = _fault(each, funding, named) or await _is_anothers(connection, each, terms)
            if fault is None:
                usable[each.id] = each
            elif chosen:
                raise CorridorError(f"payment {each.id} is no refund of this payout: {fault}")
    for name in chosen:
        if not any(each.id.startswith(name.strip().lower()) for each in found):
            raise CorridorError(f"no payment {name[:80]!r} has reached the treasury")
    return Refunds(sum(each.amount for each in usable.values()), list(usable.values()))


def book(step: PayoutStep, refunds: Refunds) -> dict[str, Any]:
    """Use the refunds up, and have the company bear the rest. Returns what the undos need to know."""
    entries = Entries(step)
    lost = entries.terms.amount - refunds.amount
    if lost < 0:
        raise CorridorError(
            f"the refunds come to {format_amount(refunds.amount)}, more than was sent: name the right ones"
        )
    if refunds.amount:
        step.book(entries.refunded(refunds.amount))
    step.book(*entries.written_off(lost))
    step.write(*(claim_payment(each.id, "suspense", "refund", step.saga_id) for each in refunds.payments))
    return {"outcome": Outcome.REFUNDED if refunds.amount else Outcome.WRITTEN_OFF, "lost": lost}


async def already_crossed_back(step: PayoutStep, terms: Terms) -> bool:
    """Whether a restored database has forgotten that this payout was resolved as refunded, and unwound."""
    if not terms.leaves_hub or not await step.services.rails.bridge.find(
        Kind.ESCROW, f"hash:{terms.reference}"
    ):
        return False
    return (await seen(step.services, terms, step.state, None)).amount > 0


async def fundings_named_by(connection: "AsyncConnection", payment: SeenPayment) -> Sequence[Any]:
    column, name = ("tag", source_tag(payment.receiver_id)) if payment.receiver_id else ("memo", payment.memo)
    return (await connection.execute(text(_NAMED.format(column=column)), {"name": name})).all()


def _fault(payment: SeenPayment, funding: SeenPayment, named_by_anchor: Sequence[str]) -> str | None:
    if payment.claim != "suspense":
        return f"it is not in suspense, but booked as {payment.claim or 'nothing'}"
    if (payment.receiver, payment.asset) != (funding.sender, funding.asset):
        return f"it did not bring {funding.asset.code} to the treasury"
    if payment.at < funding.at:
        return "it came before the anchor was funded"
    if payment.sender != funding.receiver and payment.transaction not in named_by_anchor:
        return "it is neither from the anchor's account nor named by the anchor"  # Anyone can copy a memo.
    return None


async def _is_anothers(connection: "AsyncConnection", payment: SeenPayment, terms: Terms) -> str | None:
    named = await fundings_named_by(connection, payment)
    if named and all(each.reference != terms.reference for each in named):
        return f"it names payout {named[0].payout}"
    return None
