"""The payout saga, whole. Each name in brackets is the file of this folder that has that part.

    ledger.reserve     hold the amount and the fee                                 [creation, holding]
    bridge.simulated   treasury -> escrow on Stellar, then the simulated far side  [crossing]
    partner.payout     take the next anchor that is well and under its cap         [failover]
                       quote and open its order        checkpoint `order`          [ordering]
                       check what the order asks for   checkpoint `instructions`   [ordering]
                       fund it, once                   checkpoint `funded_at`      [funding]
                       follow it, and settle the hold                              [partner]

Nothing is signed while sending is paused, or while a payout lacks an approval that it needs [holding].
How it ends depends on which side of `funded_at` it fails:

    It is delivered    `completed`. It is watched, and a bounce opens another saga [watching, returns]
    Before             A refusal, a cancellation or a deadline. The funding is     [partner.stop]
                       made impossible, the steps above are undone: `compensated`
    After              `manual_review`: the anchor has the money. A person rules   [resolutions, refunds]
                       that it was delivered, refunded or written off

Every entry and movement that any of this books is in [entries].
"""

from corridor.payouts import crossing, holding, partner
from corridor.saga import Saga, Step

PAYOUT = Saga(
    "payout",
    [
        # It commits with the payout's creation, so too small a balance is refused at once.
        Step("ledger.reserve", holding.reserve, undo=holding.release, at_start=True),
        Step(
            "bridge.simulated", crossing.cross, undo=crossing.cross_back, outside=True, settle=crossing.stop
        ),
        # No undo: a funding cannot be taken back.
        Step("partner.payout", partner.pay_out, outside=True, settle=partner.stop),
    ],
)

OFF_HUB_STEPS = ["bridge.simulated"]  # Left out on a route that stays on Stellar.
