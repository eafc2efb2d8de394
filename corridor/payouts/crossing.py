"""The step `bridge.simulated`: real money into escrow on Stellar, simulated money out on the far side."""

from functools import partial

from corridor.pauses import wait_if_paused
from corridor.payouts.entries import Entries
from corridor.payouts.holding import cleared_to_send
from corridor.payouts.terms import PARTNER, PayoutStep
from corridor.steering import steered_by_bridge


async def cross(step: PayoutStep) -> dict[str, str]:
    bridge, entries = step.services.rails.bridge, Entries(step)
    cleared = partial(cleared_to_send, step)
    with steered_by_bridge():
        landing = await bridge.move(entries.bridge_send(bridge.escrow), step, before_signing=cleared)
    step.book(entries.bridge_fill())
    return {"transaction": landing.transaction}


async def stop(step: PayoutStep) -> bool:
    bridge = step.services.rails.bridge
    with steered_by_bridge():
        return await bridge.cancel(Entries(step).bridge_send(bridge.escrow), step) is not None


async def cross_back(step: PayoutStep) -> None:
    bridge, entries = step.services.rails.bridge, Entries(step)
    # What was written off is spent on the far side, so its share of the escrow is the bridge's.
    amount = entries.terms.amount - step.state_of(PARTNER).get("lost", 0)
    if amount == 0:
        return
    step.book(entries.bridge_unfill(amount))
    await step.checkpoint()
    refund = entries.bridge_refund(bridge.treasury, amount)
    with steered_by_bridge():
        await bridge.move(refund, step, before_signing=partial(wait_if_paused, step.services))
