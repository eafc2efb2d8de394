"""A payout's order at its anchor, up to the point where it may be funded."""

from decimal import Decimal
from typing import TYPE_CHECKING, Any

import structlog
from sqlalchemy.exc import IntegrityError

from anchors import Anchor, Instructions, Order, OrderRequest, Refused, Stage, Unavailable
from corridor.payouts.terms import PayoutStep, Terms
from ledger import UNIT
from ledger.batching import Write

if TYPE_CHECKING:
    from corridor.app import Corridor

log = structlog.get_logger()

_RECORD_ORDER = """
    update payouts p set anchor_order = o.anchor_order
    from jsonb_to_recordset(%s) o (id uuid, anchor_order text) where p.id = o.id
"""


async def open_order(step: PayoutStep, terms: Terms) -> None:
    recipient = await step.services.recipients.of(step.saga_id)
    order_id = await anchor_of(step.services, terms).open_order(
        OrderRequest(terms.asset, terms.amount, terms.currency, recipient)
    )
    step.write(Write(_RECORD_ORDER, {"id": step.saga_id, "anchor_order": f"{terms.anchor}/{order_id}"}))
    try:
        await step.checkpoint(order=order_id)
    except IntegrityError:
        raise Refused("the anchor answered with the order of another payout") from None
    log.info("order opened", order=order_id)


async def ready(step: PayoutStep, terms: Terms) -> Instructions:
    """Where to pay, if the order asks for funds now, and for exactly what the customer agreed."""
    order = await anchor_of(step.services, terms).order(step.state["order"])
    if order.stage is Stage.DELIVERED:
        await step.checkpoint(claimed_delivered=True)
    if order.stage in (Stage.DELIVERED, Stage.FAILED):
        raise Refused(f"the order ended before it was funded: {said(order)}")
    if order.stage is not Stage.AWAITING_FUNDS or order.instructions is None:
        raise Unavailable(f"the order is not ready for funds: {order.status}")
    if order.amount_in not in (None, Decimal(terms.amount) / UNIT):
        raise Refused(f"the order asks for {order.amount_in:f}, not the agreed amount")
    if order.asset_in not in (None, terms.asset) or order.currency_out not in (None, terms.currency):
        raise Refused(f"the order is not for the agreed {terms.asset} to {terms.currency}")
    return order.instructions


def anchor_of(app: "Corridor", terms: Terms) -> Anchor:
    anchor = app.rails.anchors.get(terms.anchor)
    if anchor is None:
        raise Unavailable(f"{terms.anchor} is no longer in corridor.toml")
    return anchor


def instructions_in(state: dict[str, Any]) -> Instructions | None:
    return Instructions(**state["instructions"]) if "instructions" in state else None


def said(order: Order) -> str:
    return f"{order.status} ({order.message})" if order.message else order.status
