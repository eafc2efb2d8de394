"""The bridge's front: make a movement once, cancel one, or ask whether one was made."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext

from sqlalchemy.ext.asyncio import AsyncEngine

from bridge.addresses import split_address
from bridge.attempt import Attempt, Tools, sole_landing
from bridge.bookkeeping import Bookkeeper
from bridge.channels import Channels
from bridge.envelopes import Builder
from bridge.errors import MovementFailed, NotYet, OverCap, Unavailable
from bridge.follower import Follower
from bridge.horizon import Horizon
from bridge.movement import Fence, Landing, Movement
from bridge.signing import Signer
from bridge.slots import Sighting, Slots
from ledger import Kind
from ledger.batching import Batcher, shared

_LINE_SECONDS = 120
_RECOUNT_SECONDS = 5


async def _always() -> None:
    """No objection to signing."""


class Bridge:
    """Every method can be called again after any crash or error, with the same result.

    `NotYet` means: call again later. Until `move` or `cancel` has returned, the payment may still land.
    """

    def __init__(
        self,
        database: AsyncEngine,
        horizon: Horizon,
        signer: Signer,
        bookkeeper: Bookkeeper,
        *,
        max_fee: int,
        poll_seconds: float,
        envelope_seconds: int,
    ) -> None:
        self.bookkeeper = bookkeeper
        self.accounts = bookkeeper.accounts
        self.treasury = bookkeeper.treasury
        self.escrow = bookkeeper.escrow
        self.follower = Follower(
            database, horizon, bookkeeper, poll_seconds=poll_seconds, envelope_seconds=envelope_seconds
        )
        self.builder = Builder(horizon.network_passphrase, signer, max_fee)
        self.channels = Channels(database, horizon, self.follower, self.builder, bookkeeper)
        fees: Batcher[None, int] = shared(lambda _: horizon.going_fee())
        self._tools = Tools(horizon, self.follower, Slots(database), self.builder, envelope_seconds, fees)
        self.outstanding = self._tools.slots.outstanding
        self._addresses = {kind: address for address, kind in self.accounts.items()}
        # The database gives out the channels. This only keeps a backlog from asking it over and over.
        self._line = asyncio.Semaphore(1)
        self._places = 1
        self._recount_at = 0.0
        self._draining = False

    async def move(
        self, movement: Movement, fence: Fence, *, before_signing: Callable[[], Awaitable[None]] = _always
    ) -> Landing:
        """Make the payment, or adopt it if the network already shows it, and book it.

        `before_signing` is awaited before each new envelope, and can stop it by raising.
        """
        receiver, _ = split_address(movement.destination)
        if (
            movement.debit
            and receiver in self.accounts
            and self._addresses.get(movement.debit.kind) != receiver
        ):
            raise MovementFailed("the destination is one of our own accounts")
        landing = await self._drive(movement, fence, cancelling=False, before_signing=before_signing)
        if landing is None:
            raise MovementFailed("the movement was cancelled")
        return landing

    async def cancel(self, movement: Movement, fence: Fence) -> Landing | None:
        """Make the payment impossible for good and return None; or find that it landed, and book it."""
        return await self._drive(movement, fence, cancelling=True, before_signing=_always)

    async def find(self, source: Kind, tag: str) -> list[Sighting]:
        """Ask the network what has left `source` under `tag`. Nothing is booked."""
        try:
            await self.follower.catch_up(before_sending=True)
        except Unavailable as error:
            raise _not_yet(error, under_way=False) from error
        standing = await self._tools.slots.read(None, self._addresses[source], tag)
        standing.require_not_quiet()
        return standing.moved

    async def seen(self, source: Kind, tag: str) -> list[Sighting]:
        """As `find`, but only from what has been read so far: finding nothing proves nothing."""
        return (await self._tools.slots.read(None, self._addresses[source], tag)).moved

    def drain(self) -> None:
        """Send away the movements that are waiting in line, so that the process can stop soon."""
        self._draining = True

    async def close(self) -> None:
        await self._tools.going_fee.close()
        await self.follower.close()
        await self._tools.slots.close()

    async def _drive(
        self,
        movement: Movement,
        fence: Fence,
        *,
        cancelling: bool,
        before_signing: Callable[[], Awaitable[None]],
    ) -> Landing | None:
        sender = movement.payer or self._addresses[movement.source.kind]
        attempt = Attempt(
            self._tools, movement, sender, fence, cancelling=cancelling, before_signing=before_signing
        )
        standing = await attempt.read()
        if standing.status == "cancelled":
            return None
        for each in standing.sightings:
            if each.claimed_by == movement.key:
                return sole_landing(each, standing.moved)
        was_capped = standing.held_back == "cap" and not (cancelling or standing.moved or attempt.has_slot)
        if (
            was_capped
            and movement.debit
            and await self.outstanding(movement.debit) + movement.amount > (movement.cap or math.inf)
        ):
            raise OverCap  # Without taking a place in the line from the others.
        skips_line = attempt.has_slot or movement.urgent or movement.has_waited or cancelling
        try:
            async with nullcontext() if skips_line else self._turn():
                return await attempt.run()
        except Unavailable as error:
            raise _not_yet(error, under_way=attempt.has_slot) from error

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(_LINE_SECONDS):
                await self._line.acquire()
        except TimeoutError:
            raise NotYet("a free channel account", seconds=0, under_way=True) from None
        try:
            if self._draining:
                raise NotYet("a worker", seconds=0, under_way=True)
            await self._widen_line()
            yield
        finally:
            self._line.release()

    async def _widen_line(self) -> None:
        """One place for each channel."""
        if time.monotonic() >= self._recount_at:
            # First, or all who are let in together would count.
            self._recount_at = time.monotonic() + _RECOUNT_SECONDS
            channels = await self._tools.slots.count_channels()
            while self._places < channels:
                self._places += 1
                self._line.release()


def _not_yet(error: Unavailable, *, under_way: bool) -> NotYet:
    return NotYet(f"the network ({error})", seconds=error.retry_seconds, under_way=under_way)
