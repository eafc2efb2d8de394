"""One sitting at one movement. The rules that keep it from happening twice are all here:

- Every envelope for it uses its one slot, and is committed under the fence before it is submitted.
- Only the transaction that used the slot ends the slot. Refusals, timeouts and 404s prove nothing.
- Before anything is signed, and before a cancellation is believed, the network is asked first.
"""

import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace

import structlog

from bridge import slots
from bridge.addresses import split_address
from bridge.bookkeeping import fee_entry
from bridge.envelopes import Builder, Envelope, Slot, payments_in
from bridge.errors import Mismatch, Missing, MovementFailed, NotYet, OverCap, RateLimited, Unavailable
from bridge.follower import Follower, Head
from bridge.horizon import Horizon, result_code
from bridge.movement import Fence, Landing, Movement
from bridge.records import TransactionRecord
from bridge.restores import begin_quiet
from bridge.slots import Content, Sighting, Slots, Standing
from ledger import Kind
from ledger.batching import Batcher, Write

log = structlog.get_logger()

_PATIENCE_SECONDS = 30  # Then the worker is given back, with the reason for the wait.
_QUEUE_LEDGERS = 4  # Core drops a transaction that has waited this long.


@dataclass(frozen=True)
class Tools:
    horizon: Horizon
    follower: Follower
    slots: Slots
    builder: Builder
    envelope_seconds: int
    going_fee: Batcher[None, int]


class Attempt:
    def __init__(
        self,
        tools: Tools,
        movement: Movement,
        sender: str,
        fence: Fence,
        *,
        cancelling: bool,
        before_signing: Callable[[], Awaitable[None]],
    ) -> None:
        self._tools = tools
        self._movement = movement
        self._sender = sender
        receiver, receiver_id = split_address(movement.destination)
        self._content = Content(
            "payment", receiver, receiver_id, movement.source.asset, movement.amount, movement.memo
        )
        self._fence = fence
        self._cancelling = cancelling
        self._before_signing = before_signing
        self._submit_again_at: int | None = 0  # A ledger number; None just after core has queued it.
        self._doubt_slot = True  # Whether the slot may have been used without the feed showing it.
        self._waiting_for = "a free channel account"
        self.has_slot = False

    async def read(self) -> Standing:
        standing = await self._tools.slots.read(self._movement.key, self._sender, self._movement.tag)
        self.has_slot = standing.slot is not None
        if self._cancelling or self._movement.urgent:
            # A different payment that a person has booked still stops a send, but not the way back.
            left = [each for each in standing.sightings if not each.booked_as_outside or self._is_like(each)]
            return replace(standing, sightings=left)
        return standing

    async def run(self) -> Landing | None:
        """Returns the landing, or None once a cancelled movement can never land."""
        give_up_at = time.monotonic() + _PATIENCE_SECONDS
        head = await self._tools.follower.catch_up(before_sending=True)
        while True:
            standing = await self.read()
            slot = standing.slot
            if slot and standing.envelopes and all(each.slot != slot for each in standing.moved):
                if await self._pursue(standing, slot, head):
                    head = await self._tools.follower.catch_up()
                    continue
            elif standing.moved:
                return await self._land(standing)
            elif slot:  # Taken just before a crash, and never used.
                await self._commit(slots.close_slot(self._movement, "open"))
                continue
            elif self._cancelling:
                standing.require_not_quiet()
                await self._commit(slots.close_slot(self._movement, "cancelled"))
                return None
            else:
                await self._begin(standing, head)
            if time.monotonic() > give_up_at:
                raise NotYet(await self._why_so_slow(), seconds=1, under_way=self.has_slot)
            head = await self._tools.follower.past(head.ledger)

    async def _begin(self, standing: Standing, head: Head) -> None:
        """Take a slot, if funds and a channel are free, and send the first envelope."""
        standing.require_not_quiet()
        if head.unexplained and not self._movement.urgent:
            # The books lack it, so they would let the same money be spent again.
            raise NotYet(
                f"transaction {head.unexplained} to be explained by its request, or booked by a person",
                seconds=5,
                under_way=False,
            )
        await self._before_signing()  # Before the slot is taken, so that a no leaves no channel held.
        await self._commit(slots.take_slot(self._movement))
        standing = await self.read()
        if standing.slot is not None:
            await self._submit(await self._sign(standing.slot, head, cancel=False), standing.slot, head)
        elif standing.held_back == "cap":
            raise OverCap
        elif standing.held_back == "funds":
            source = self._movement.source
            raise NotYet(f"enough {source.asset.code} in the {source.kind}", seconds=5, under_way=False)

    async def _pursue(self, standing: Standing, slot: Slot, head: Head) -> bool:
        """Press for the slot to be used. True once it is given back, proven spent without the payment."""
        envelope = standing.envelopes[-1]
        expired = head.closed_at.timestamp() >= envelope.max_time
        failed = any(each.slot == slot for each in standing.sightings)
        if self._doubt_slot or expired or failed or not envelope.pays:
            used_by, latest_sequence = await self._user_of(slot)
            if used_by is not None:
                return await self._give_back(standing, used_by, latest_sequence, head)
        # If the reference has moved by another way, our own envelope must be stopped too.
        cancel = self._cancelling or bool(standing.moved) or not envelope.pays
        if not cancel:
            standing.require_not_quiet()
            cancel = expired and not await self._may_sign_again()
        if expired or (cancel and envelope.pays):
            envelope = await self._sign(slot, head, cancel=cancel)
        if self._submit_again_at is None:
            # Not from the head that it was signed at, which in a busy process may be ledgers older.
            self._submit_again_at = head.ledger + _QUEUE_LEDGERS - 1
        if head.ledger >= self._submit_again_at:
            await self._submit(envelope, slot, head)
        return False

    async def _may_sign_again(self) -> bool:
        """After a no, the slot is cancelled to free its channel. `_begin` then asks again, and raises."""
        try:
            await self._before_signing()
        except Exception:
            return False
        return True

    async def _user_of(self, slot: Slot) -> tuple[TransactionRecord | None, int]:
        """The transaction that used the slot, if Horizon shows one, and the channel's latest sequence."""
        latest = 0
        with suppress(Missing):  # Horizon forgets a channel that has been idle for long.
            async with aclosing(self._tools.horizon.transactions(slot.account)) as transactions:
                async for each in transactions:
                    if each.source == slot.account:
                        latest = max(latest, each.sequence)
                        if each.sequence <= slot.sequence:
                            return (each if each.sequence == slot.sequence else None), latest
        return None, latest

    async def _give_back(
        self, standing: Standing, used_by: TransactionRecord, latest: int, head: Head
    ) -> bool:
        movement = self._movement
        carries = (self._sender, movement.tag) in payments_in(used_by)
        if used_by.ledger > head.ledger or (used_by.successful and carries):
            self._waiting_for = f"Horizon's payments to show transaction {used_by.hash}"
            return False
        if used_by.fee_payer == used_by.source:
            self._fence.book(fee_entry(used_by, Kind.CHANNELS))
        not_ours = all(each.hash != used_by.inner_hash for each in standing.envelopes)
        if (not_ours or latest > used_by.sequence) and latest > standing.surveyed:
            self._fence.write(begin_quiet(head.closed_at, self._tools.envelope_seconds))
        await self._commit(slots.close_slot(movement, "open", spent=used_by.sequence))
        if carries and not self._cancelling and not standing.moved:
            code = result_code(used_by.result_xdr)
            if code == "PAYMENT_UNDERFUNDED" and movement.debit:
                short = f"enough {movement.source.asset.code} in the {movement.source.kind}"
                raise NotYet(f"{short}, which holds less than the books say", seconds=30, under_way=False)
            raise MovementFailed(f"the payment failed on Stellar with {code}")
        return True

    async def _land(self, standing: Standing) -> Landing:
        movement, moved = self._movement, standing.moved
        ours = next((each for each in moved if each.slot == standing.slot), None)
        same = [each for each in moved if self._is_like(each)]
        landed = ours if ours in same else next(iter(same), None)
        spent = ours.slot.sequence if ours else None
        if landed:
            self._fence.book(*movement.entries(landed.at, booked_as_outside=landed.booked_as_outside))
            log.info("movement landed", kind=movement.kind, transaction=landed.transaction, adopted=not ours)
        await self._commit(
            slots.close_slot(movement, "landed" if landed else "open", spent=spent, landed=landed)
        )
        return sole_landing(landed, moved)

    def _is_like(self, sighting: Sighting) -> bool:
        return sighting.content == self._content and sighting.claimed_by is None

    async def _why_so_slow(self) -> str:
        with suppress(Unavailable):
            cap = self._tools.builder.max_fee
            if self.has_slot and (going := await self._tools.going_fee.submit(None)) > cap:
                return f"the network's fee of {going} stroops to fall to our cap of {cap}"
        return self._waiting_for

    async def _commit(self, write: Write) -> None:
        self._fence.write(write)
        await self._fence.checkpoint()

    async def _sign(self, slot: Slot, head: Head, *, cancel: bool) -> Envelope:
        # From the network's clock: behind a Horizon that lags badly, our envelopes are born expired.
        max_time = int(head.closed_at.timestamp()) + self._tools.envelope_seconds
        if cancel:
            envelope = await self._tools.builder.cancellation(slot, max_time)
        else:
            max_time = int(min(max_time, self._movement.not_after or max_time))
            envelope = await self._tools.builder.payment(self._movement, self._sender, slot, max_time)
        await self._commit(slots.store_envelope(self._movement, slot, envelope))
        self._submit_again_at = 0
        return envelope

    async def _submit(self, envelope: Envelope, slot: Slot, head: Head) -> None:
        try:
            submission = await self._tools.horizon.submit(envelope.xdr)
            queued, answer = submission.queued, f"the network last answered {submission.code}"
            if submission.code == "txINSUFFICIENT_BALANCE":
                await self._commit(slots.ran_dry(slot))
        except RateLimited:
            raise
        except Unavailable as error:
            queued, answer = False, str(error)
        self._waiting_for = f"transaction {envelope.hash} to land ({answer})"
        self._doubt_slot = not queued
        self._submit_again_at = None if queued else head.ledger + 1


def sole_landing(landed: Sighting | None, moved: list[Sighting]) -> Landing:
    others = [each for each in moved if each is not landed and not (landed and each.booked_as_outside)]
    if landed is None or others:
        which, hashes = (
            "a second" if landed else "a different",
            ", ".join(each.transaction for each in others),
        )
        raise Mismatch(f"the network shows {which} payment under this reference: {hashes}", moved)
    return Landing(landed.transaction, landed.at)
