"""The step `bridge.simulated`: real money into escrow on Stellar, simulated money out on the far side."""

from corridor.payouts.entries import Entries
from corridor.payouts.steering import steered_by_bridge
from corridor.payouts.terms import PayoutStep


async def cross(step: PayoutStep) -> dict[str, str]:
    bridge, entries = step.services.rails.bridge, Entries(step)
    with steered_by_bridge():
        landing = await bridge.move(entries.bridge_send(bridge.escrow), step)
    step.book(entries.bridge_fill())
    return {"transaction": landing.transaction}


async def stop(step: PayoutStep) -> bool:
    bridge = step.services.rails.bridge
    with steered_by_bridge():
        return await bridge.cancel(Entries(step).bridge_send(bridge.escrow), step) is not None


async def cross_back(step: PayoutStep) -> None:
    bridge, entries = step.services.rails.bridge, Entries(step)
    step.book(entries.bridge_unfill())
    await step.checkpoint()
    with steered_by_bridge():
        await bridge.move(entries.bridge_refund(bridge.treasury), step)
