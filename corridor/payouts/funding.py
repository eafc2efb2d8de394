"""The two rails that can fund an anchor. Each funds a payout once, however often it is asked."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol

from anchors import Instructions
from bridge import Memo, Mismatch, Unavailable
from bridge.addresses import join_address
from bridge.far_side import FarFunding, FarPayment, FarSide
from bridge.movement import source_tag
from corridor.identities import source_id
from corridor.payouts.entries import Entries
from corridor.payouts.terms import PayoutStep, Terms
from corridor.saga import ManualReviewError, StepFailed
from ledger import Account, Kind, format_amount

if TYPE_CHECKING:
    from bridge.slots import Sighting
    from corridor.app import Corridor

Recheck = Callable[[], Awaitable[None]]


class FundedBefore(Exception):
    """The rail shows this payout funded, by instructions that a restored database has forgotten."""

    def __init__(self, account: str, memo_type: Any, memo: str) -> None:
        self.to = Instructions(account, memo_type, memo)


class Rail(Protocol):
    async def recall(self) -> None:
        """With no instructions on record: raise `FundedBefore` if that can be told at no cost."""

    async def fund(self, to: Instructions, recheck: Recheck) -> None:
        """Fund the order and book that. `recheck` is awaited before money is committed to it."""

    async def stop(self, to: Instructions | None) -> bool:
        """Make the funding impossible for good and return False; or find it, book it and return True."""


def rail_for(step: PayoutStep) -> Rail:
    return _FarRail(step) if Terms.of(step).leaves_hub else _StellarRail(step)


async def has_room(step: PayoutStep, anchor: str) -> bool:
    """Whether the anchor is, just now, far enough under its cap. The bridge has the last word."""
    terms, settings = Terms.of(step), step.services.settings.anchors.get(anchor)
    if terms.leaves_hub or settings is None or terms.amount > settings.max_outstanding:
        return True  # The last two are refusals, not waits.
    account = Account(Kind.ANCHOR, terms.asset, anchor)
    return await step.services.rails.bridge.outstanding(account) + terms.amount <= settings.max_outstanding


def far_side_of(app: "Corridor") -> FarSide:
    if app.rails.far_side is None:
        raise Unavailable("far_side_url is no longer set", retry_seconds=30)
    return app.rails.far_side


class _StellarRail:
    """A payment from the treasury."""

    def __init__(self, step: PayoutStep) -> None:
        self._step = step
        self._entries = Entries(step)
        self._bridge = step.services.rails.bridge
        self._tag = source_tag(source_id(self._entries.terms.reference))

    async def recall(self) -> None:
        self._refuse_to_overlook(await self._bridge.seen(Kind.TREASURY, self._tag))

    async def fund(self, to: Instructions, recheck: Recheck) -> None:
        state, anchor = self._step.state, self._step.services.settings.anchors.get(self._entries.terms.anchor)
        movement = replace(
            self._entries.funding(to),
            not_after=state.get("fund_by") and state["fund_by"] - 1,  # Close times are whole seconds.
            cap=anchor.max_outstanding if anchor else None,
            # Or behind a long line, each new quote would expire in its turn.
            has_waited=bool(state.get("renewed")),
        )
        with self._unless_funded_before():
            await self._bridge.move(movement, self._step, before_signing=recheck)

    async def stop(self, to: Instructions | None) -> bool:
        if to is None:
            self._refuse_to_overlook(await self._bridge.find(Kind.TREASURY, self._tag))
            return False
        with self._unless_funded_before():
            return await self._bridge.cancel(self._entries.funding(to), self._step) is not None

    @contextmanager
    def _unless_funded_before(self) -> Iterator[None]:
        try:
            yield
        except Mismatch as mismatch:
            self._raise_if_funding(mismatch.found)
            raise

    def _refuse_to_overlook(self, found: "list[Sighting]") -> None:
        self._raise_if_funding(found)
        if unbooked := [each.transaction for each in found if not each.booked_as_outside]:
            raise ManualReviewError(
                f"the network shows a different payment under this reference: {unbooked[0]}"
            )

    def _raise_if_funding(self, found: "list[Sighting]") -> None:
        terms = self._entries.terms
        if len(found) == 1 and found[0].claimed_by is None:
            paid, memo = found[0].content, Memo(found[0].content.memo)
            is_ours = (paid.type, paid.asset, paid.amount) == ("payment", terms.asset, terms.amount)
            if is_ours and memo.kind in ("text", "id", "hash") and Memo.of(memo.kind, memo.written) == memo:
                raise FundedBefore(join_address(paid.receiver, paid.receiver_id), memo.kind, memo.written)


class _FarRail:
    """A payment on the simulated far side."""

    def __init__(self, step: PayoutStep) -> None:
        self._step = step
        self._entries = Entries(step)
        self._terms = self._entries.terms

    async def recall(self) -> None:
        """Nothing of the far side is kept here."""

    async def fund(self, to: Instructions, recheck: Recheck) -> None:
        far_side = far_side_of(self._step.services)
        funding = await far_side.look_up(self._terms.reference)
        if funding is None:
            await recheck()
            funding = await far_side.fund(self._terms.reference, self._payment(to))
        if not self._book(funding, to):
            raise StepFailed("this payout's funding was already cancelled on the far side")

    async def stop(self, to: Instructions | None) -> bool:
        return self._book(await far_side_of(self._step.services).tombstone(self._terms.reference), to)

    def _book(self, funding: FarFunding | None, to: Instructions | None) -> bool:
        if funding is None:
            return False
        paid = funding.payment
        if (paid.asset, paid.amount) != (self._terms.asset, format_amount(self._terms.amount)):
            raise ManualReviewError("the far side shows a different funding under this reference")
        if to is None or paid != self._payment(to):
            raise FundedBefore(paid.destination, paid.memo_type, paid.memo)
        self._step.book(self._entries.simulated_funding(funding.at))
        return True

    def _payment(self, to: Instructions) -> FarPayment:
        return FarPayment(
            to.account, to.memo_type, to.memo, self._terms.asset, format_amount(self._terms.amount)
        )
