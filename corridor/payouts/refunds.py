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
from corridor.payouts.terms import PayoutStep, Terms, partner_state
from corridor.saga import SagaView
from ledger import UNIT, Kind
from ledger.batching import Write

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection

    from corridor.app import Corridor

_FUNDING = "p.tag = :tag and p.claim = 'movement'"
_NAMING_IT = "p.claim = 'suspense' and p.sender = :anchor and p.memo = :memo"
_TO_ITS_ID = "p.claim = 'suspense' and p.sender = :anchor and p.receiver_id = :id"
# The payouts that a payment names: by the source id that it is sent to, or else by the funding's memo.
_NAMED = """
    select m.reference, o.id::text as payout, p.receiver as anchor,
           o.outcome in ('pending', 'delivered', 'returned') and o.given_back < m.amount as is_open
    from movements m
    join stellar_payments p on p.tag = m.tag and p.claimed_by = m.key
    join payouts o on o.id = left(m.key, 36)::uuid
    where m.kind = 'funding' and m.{column} = :name
"""
_GIVEN_BACK = """
    update payouts p set given_back = g.total
    from jsonb_to_recordset(%s) g (id uuid, total bigint) where p.id = g.id
"""


@dataclass(frozen=True)
class Refunds:
    amount: int = 0
    payments: Sequence[SeenPayment] = field(default=())  # On Stellar. The far side only gives a sum.


async def seen(
    app: "Corridor", saga: PayoutStep | SagaView, order: Order | None, chosen: Sequence[str] = ()
) -> Refunds:
    """The unused refunds of a payout. `chosen` names the payments instead, for those that do not name it."""
    terms = Terms.of(saga)
    if "funded_at" not in partner_state(saga):
        return Refunds()
    if terms.leaves_hub:
        if chosen:
            raise CorridorError("this payout was funded on the far side, so no Stellar payment is its refund")
        far_funding = await far_side_of(app).look_up(terms.reference)
        return Refunds(far_funding.refunded - saga.input.get("given_back", 0) if far_funding else 0)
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
        if (count := sum(each.id.startswith(name.strip().lower()) for each in found)) != 1:
            raise CorridorError(
                f"transaction {name} has {count} payments: name each by its id"
                if count
                else f"no payment {name[:80]!r} has reached the treasury"
            )
    # One transaction may refund many orders, so of those that the anchor names, only this one's share counts.
    shared = [each for each in usable.values() if each.transaction in named and not chosen]
    own, share = [each for each in usable.values() if each not in shared], sum(each.amount for each in shared)
    if shared and order and order.refund_amount is not None:
        share = min(share, max(int(order.refund_amount * UNIT) - saga.input.get("given_back", 0), 0))
    return Refunds(sum(each.amount for each in own) + share, own + shared)


def book(step: PayoutStep, refunds: Refunds) -> dict[str, Any]:
    """Use the refunds up, and have the company bear the rest. Returns what the undos need to know."""
    entries = Entries(step)
    lost = entries.terms.amount - refunds.amount
    if refunds.amount:
        step.book(entries.refunded(refunds.amount))
    step.book(*entries.written_off(lost))
    use_up(step, refunds)
    return {"outcome": Outcome.REFUNDED if refunds.amount else Outcome.WRITTEN_OFF, "lost": lost}


def use_up(step: PayoutStep, refunds: Refunds) -> None:
    payout_id = step.input.get("payout", step.saga_id)
    left = refunds.amount
    for each in refunds.payments:
        if left >= each.amount:
            step.write(claim_payment(each.id, each.amount, "suspense", "refund", payout_id))
        elif left > 0:  # The rest of it stays in suspense: it may be another payout's.
            step.write(claim_payment(each.id, each.amount, "suspense", "suspense", None, uses=left))
        left -= each.amount


def note_given_back(step: PayoutStep, total: int) -> None:
    step.write(Write(_GIVEN_BACK, {"id": step.input.get("payout", step.saga_id), "total": total}))


async def already_crossed_back(step: PayoutStep) -> bool:
    """Whether a restored database has forgotten that this payout was resolved as refunded, and unwound."""
    terms = Terms.of(step)
    if not terms.leaves_hub or not await step.services.rails.bridge.find(
        Kind.ESCROW, f"hash:{terms.reference}"
    ):
        return False
    return (await seen(step.services, step, None)).amount > 0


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
    named = [each for each in await fundings_named_by(connection, payment) if each.is_open]
    if named and all(each.reference != terms.reference for each in named):
        return f"it names payout {named[0].payout}"
    return None
