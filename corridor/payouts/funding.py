"""The two rails that can fund an anchor. Each funds a payout once, however often it is asked."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from anchors import Instructions
from bridge import Unavailable
from bridge.far_side import FarFunding, FarPayment, FarSide
from bridge.movement import source_tag
from corridor.identities import source_id
from corridor.payouts.entries import Entries
from corridor.payouts.terms import PayoutStep, Terms
from corridor.saga import ManualReviewError, StepFailed
from ledger import Kind, format_amount

Recheck = Callable[[], Awaitable[None]]


class Rail(Protocol):
    async def fund(self, to: Instructions, recheck: Recheck) -> None:
        """Fund the order and book that. `recheck` is awaited before money is committed to it."""

    async def stop(self, to: Instructions | None) -> bool:
        """Make funding impossible for good and return False; or find that it happened, and book it."""


def rail_for(step: PayoutStep) -> Rail:
    return _FarRail(step) if Terms.read(step.input).leaves_hub else _HubRail(step)


class _HubRail:
    """A Stellar payment from the treasury."""

    def __init__(self, step: PayoutStep) -> None:
        self._step = step
        self._entries = Entries(step)
        self._bridge = step.services.rails.bridge

    async def fund(self, to: Instructions, recheck: Recheck) -> None:
        await self._bridge.move(self._entries.funding(to), self._step, before_signing=recheck)

    async def stop(self, to: Instructions | None) -> bool:
        if to is not None:
            return await self._bridge.cancel(self._entries.funding(to), self._step) is not None
        # We have no record of funding, but a restored database would not.
        tag = source_tag(source_id(self._entries.terms.reference))
        if found := await self._bridge.find(Kind.TREASURY, tag, self._step, claimant=self._step.key):
            raise ManualReviewError(
                f"transaction {found} funded this payout, but no order is on record for it"
            )
        return False


class _FarRail:
    """A payment on the simulated far side."""

    def __init__(self, step: PayoutStep) -> None:
        self._step = step
        self._entries = Entries(step)
        self._terms = self._entries.terms

    @property
    def _far_side(self) -> FarSide:
        if self._step.services.rails.far_side is None:
            raise Unavailable("far_side_url is no longer set", retry_seconds=30)
        return self._step.services.rails.far_side

    async def fund(self, to: Instructions, recheck: Recheck) -> None:
        funding = await self._far_side.look_up(self._terms.reference)
        if funding is None:
            await recheck()
            funding = await self._far_side.fund(self._terms.reference, self._payment(to))
        if not self._book(funding, to):
            raise StepFailed("this payout's funding was already cancelled on the far side")

    async def stop(self, to: Instructions | None) -> bool:
        return self._book(await self._far_side.tombstone(self._terms.reference), to)

    def _book(self, funding: FarFunding | None, to: Instructions | None) -> bool:
        if funding is None:
            return False
        if to is None or funding.payment != self._payment(to):
            raise ManualReviewError("the far side has funded this payout, but not for the order on record")
        self._step.book(self._entries.simulated_funding(funding.at))
        return True

    def _payment(self, to: Instructions) -> FarPayment:
        return FarPayment(
            to.account, to.memo_type, to.memo, self._terms.asset, format_amount(self._terms.amount)
        )
