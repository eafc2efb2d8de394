"""Every entry that a payout books. Those that are movements on Stellar are booked as they land."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from anchors import Instructions
from bridge import Memo, Movement
from corridor.identities import source_id
from corridor.payouts.terms import PayoutStep, Terms, partner_state
from ledger import Entry, Kind


class Entries:
    def __init__(self, step: PayoutStep) -> None:
        self._step = step
        self.terms = Terms.of(step)
        self._amount = self.terms.amount
        self._hold = f"{step.saga_id}:ledger.reserve:reserve"

    def reserve(self) -> Entry:
        return self._entry("reserve", {Kind.AVAILABLE: self.terms.total}, {Kind.HOLD: self.terms.total})

    def release(self) -> Entry:
        return self._entry("release", {Kind.HOLD: self.terms.total}, {Kind.AVAILABLE: self.terms.total})

    def bridge_send(self, escrow: str) -> Movement:
        return self._movement("bridge.send", Kind.ESCROW, Kind.TREASURY, escrow)

    def bridge_refund(self, treasury: str, amount: int) -> Movement:
        whole = self._movement("bridge.refund", Kind.TREASURY, Kind.ESCROW, treasury)
        return replace(whole, amount=amount, urgent=True)

    def bridge_fill(self) -> Entry:
        return self._simulated("bridge.fill", Kind.SIM_FAR, Kind.SIM_SOURCE, self._amount)

    def bridge_unfill(self, amount: int) -> Entry:
        return self._simulated("bridge.unfill", Kind.SIM_SOURCE, Kind.SIM_FAR, amount)

    def funding(self, to: Instructions) -> Movement:
        return self._movement(
            "funding", Kind.ANCHOR, Kind.TREASURY, to.account, Memo.of(to.memo_type, to.memo)
        )

    def simulated_funding(self, at: datetime) -> Entry:
        return self._simulated("funding.simulated", Kind.SIM_ANCHOR, Kind.SIM_FAR, self._amount, at)

    def delivered(self) -> list[Entry]:
        return self._spent("delivered", self._amount, Kind.HOLD, fee=self.terms.fee)

    def written_off(self, lost: int) -> list[Entry]:
        return self._spent("write_off", lost, Kind.LOSSES, fee=0) if lost else []

    def refunded(self, amount: int) -> Entry:
        if self.terms.leaves_hub:
            return self._simulated("refund.simulated", Kind.SIM_FAR, Kind.SIM_ANCHOR, amount)
        return self._entry("refund", {Kind.SUSPENSE: amount}, {Kind.ANCHOR: amount})

    def given_back(self, kind: str, *, came_back: int, lost: int = 0, fee: int = 0) -> Entry:
        """After a delivery. Off the hub, what came back is what we no longer owe the bridge."""
        on_the_hub = Kind.SUSPENSE if "funded_at" in partner_state(self._step) else Kind.ANCHOR
        source = Kind.BRIDGE_PAYABLE if self.terms.leaves_hub else on_the_hub
        debit = {source: came_back, Kind.LOSSES: lost, Kind.FEES: fee}
        return self._entry(kind, debit, {Kind.AVAILABLE: came_back + lost + fee})

    def _spent(self, kind: str, amount: int, borne_by: Kind, *, fee: int) -> list[Entry]:
        """Money that went to the anchor and is not coming back."""
        paid_by = Kind.BRIDGE_PAYABLE if self.terms.leaves_hub else Kind.ANCHOR
        real = self._entry(kind, {borne_by: amount + fee}, {paid_by: amount, Kind.FEES: fee})
        if self.terms.leaves_hub:
            return [real, self._simulated(f"{kind}.simulated", Kind.SIM_SOURCE, Kind.SIM_ANCHOR, amount)]
        return [real]

    def _entry(
        self,
        kind: str,
        debit: Mapping[Kind, int],
        credit: Mapping[Kind, int],
        *,
        simulated: bool = False,
        at: datetime | None = None,
    ) -> Entry:
        return Entry(
            kind,
            key=f"{self._step.key}:{kind}",
            reference=self.terms.reference,
            debit={self.terms.account(each): amount for each, amount in debit.items()},
            credit={self.terms.account(each): amount for each, amount in credit.items()},
            closes=self._hold if Kind.HOLD in debit else None,
            simulated=simulated,
            happened_at=at,
        )

    def _simulated(
        self, kind: str, debit: Kind, credit: Kind, amount: int, at: datetime | None = None
    ) -> Entry:
        return self._entry(kind, {debit: amount}, {credit: amount}, simulated=True, at=at)

    def _movement(
        self,
        kind: str,
        debit: Kind,
        credit: Kind,
        destination: str,
        their_memo: Memo | None = None,
    ) -> Movement:
        reference = self.terms.reference
        return Movement(
            key=f"{self._step.key}:{kind}",
            kind=kind,
            reference=reference,
            source=self.terms.account(credit),
            destination=destination,
            debit=self.terms.account(debit),
            amount=self._amount,
            memo=their_memo or Memo(f"hash:{reference}"),
            source_id=source_id(reference) if their_memo else None,
        )
