"""The payout saga."""

from corridor.payouts import crossing, holding, partner
from corridor.saga import Saga, Step

PAYOUT = Saga(
    "payout",
    [
        # Available -> hold, amount plus fee. Commits with the payout, so too little is refused at once.
        Step("ledger.reserve", holding.reserve, undo=holding.release, at_start=True),
        # Only on a route that leaves the hub: treasury -> escrow on Stellar, then the simulated far side.
        Step(
            "bridge.simulated", crossing.cross, undo=crossing.cross_back, outside=True, settle=crossing.stop
        ),
        # Open the anchor's order, fund it, follow it to delivery, settle the hold. Funding cannot be undone.
        Step("partner.payout", partner.pay_out, outside=True, settle=partner.stop),
    ],
)

OFF_HUB_STEPS = ["bridge.simulated"]
