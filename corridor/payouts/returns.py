"""A return: money that comes back after a delivery. It is a saga of its own, and the payout's stays ended."""

from dataclasses import replace
from functools import partial

from bridge import Movement
from corridor.identities import source_id
from corridor.pauses import wait_if_paused
from corridor.payouts.entries import Entries
from corridor.payouts.outcomes import Outcome, conclude
from corridor.payouts.terms import PayoutStep
from corridor.saga import ManualReviewError, Saga, Step
from corridor.steering import steered_by_bridge
from ledger.batching import Write

REVIEW = "partner.return"
OFF_HUB_STEPS = ["bridge.return"]

_RECORD = """
    update payouts p set return_id = r.return_id
    from jsonb_to_recordset(%s) r (id uuid, return_id uuid) where p.id = r.id
"""


async def begin(step: PayoutStep) -> None:
    step.write(Write(_RECORD, {"id": step.input["payout"], "return_id": step.saga_id}))
    if step.input["bounced"]:
        conclude(step, Outcome.RETURNED, step.input["cause"])


async def ask_a_person(step: PayoutStep) -> None:
    """Only a ruling completes this step, and the customer is credited with that."""
    raise ManualReviewError(step.input["cause"])


async def cross_back(step: PayoutStep) -> None:
    if step.result_of(REVIEW)["came_back"]:
        with steered_by_bridge():
            bridge = step.services.rails.bridge
            await bridge.move(_way_back(step), step, before_signing=partial(wait_if_paused, step.services))


async def stop(step: PayoutStep) -> bool:
    with steered_by_bridge():
        return await step.services.rails.bridge.cancel(_way_back(step), step) is not None


RETURN = Saga(
    "payout_return",
    [
        Step("return.begin", begin, at_start=True),
        Step(REVIEW, ask_a_person),
        Step("bridge.return", cross_back, outside=True, settle=stop, retry_only=True),
    ],
)


def _way_back(step: PayoutStep) -> Movement:
    ruled, entries = step.result_of(REVIEW), Entries(step)
    movement = entries.bridge_refund(step.services.rails.bridge.treasury, ruled["came_back"])
    # Under the reference alone it would tell a restored database that the whole payout had come back.
    own_name = step.services.identities.digest(
        "return", entries.terms.reference, step.input["given_back"]
    ).hex()
    return movement if ruled["whole"] else replace(movement, source_id=source_id(own_name))
