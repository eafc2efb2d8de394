"""A treasury move: set the money aside, then pay it once, by the same path as any movement."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from bridge import Memo, Movement
from bridge.history import claim_payment
from corridor.errors import CorridorError
from corridor.identities import source_id
from corridor.pauses import wait_if_paused
from corridor.saga import Saga, Step, StepContext, StepFailed
from corridor.steering import steered_by_bridge
from corridor.treasury.destinations import check_destination
from ledger import Account, Asset, Entry, Kind, format_amount
from ledger.accounts import due_to
from ledger.batching import Write

if TYPE_CHECKING:
    from corridor.app import Corridor

MoveStep: TypeAlias = StepContext["Corridor"]

RESERVE = "ledger.reserve"
_CHECK_FUNDS = "select treasury_check_funds(%s)"


@dataclass(frozen=True, kw_only=True)
class Move:
    """The saga's input."""

    kind: str
    reference: str
    asset: Asset
    amount: int
    charged_to: Kind | None  # None for a top-up.
    paid_from: Kind
    to: str
    memo: Memo
    customer: str | None = None
    payment: str | None = None  # The stray one that is returned.
    payer: str | None = None
    to_shard: int | None = None  # For a settlement.

    @classmethod
    def read(cls, stored: dict[str, Any]) -> Self:
        typed: dict[str, Any] = {
            "asset": Asset(stored["asset"]),
            "memo": Memo(stored["memo"]),
            "paid_from": Kind(stored["paid_from"]),
            "charged_to": stored["charged_to"] and Kind(stored["charged_to"]),
        }
        return cls(**stored | typed)

    def shown(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "customer": self.customer,
            "asset": self.asset.code,
            "amount": format_amount(self.amount),
            "to": self.to,
            "memo_type": self.memo.kind,
            "memo": self.memo.written or None,
        }

    @property
    def set_aside(self) -> Account:
        return (
            Account(Kind.HOLD, self.asset, self.customer)
            if self.customer
            else Account(Kind.OUTGOING, self.asset)
        )


async def reserve(step: MoveStep) -> None:
    move = Move.read(step.input)
    step.book(_entry(step, "reserve", debit=_charged(move), credit=move.set_aside))
    if move.payment:
        step.write(claim_payment(move.payment, move.amount, "suspense", "returned", step.saga_id))
    elif not move.customer and move.to_shard is None:  # The ledger itself guards a customer's balance.
        step.write(
            Write(_CHECK_FUNDS, {"account": move.charged_to, "asset": move.asset, "amount": move.amount})
        )


async def release(step: MoveStep) -> None:
    move = Move.read(step.input)
    step.book(_entry(step, "release", debit=move.set_aside, credit=_charged(move), closes=_hold(step)))
    if move.payment:
        step.write(claim_payment(move.payment, move.amount, "returned", "suspense", None))


async def send(step: MoveStep) -> dict[str, str]:
    app, move = step.services, Move.read(step.input)

    async def recheck() -> None:
        if move.charged_to:
            await wait_if_paused(app)
        try:
            await check_destination(app, move.to, move.asset, move.amount, move.memo)
        except CorridorError as error:
            raise StepFailed(str(error)) from error

    with steered_by_bridge():
        landing = await app.rails.bridge.move(_movement(step), step, before_signing=recheck)
    return {"transaction": landing.transaction}


async def stop(step: MoveStep) -> bool:
    with steered_by_bridge():
        return await step.services.rails.bridge.cancel(_movement(step), step) is not None


TREASURY_MOVE = Saga(
    "treasury",
    [
        Step(RESERVE, reserve, undo=release, at_start=True),
        Step("stellar.send", send, outside=True, settle=stop),
    ],
)


def _movement(step: MoveStep) -> Movement:
    move = Move.read(step.input)
    return Movement(
        key=f"{step.key}:{move.kind}",
        kind=move.kind,
        reference=move.reference,
        source=Account(move.paid_from, move.asset),
        destination=move.to,
        debit=move.set_aside if move.charged_to else None,
        amount=move.amount,
        memo=move.memo,
        source_id=source_id(move.reference),
        urgent=move.charged_to is None,  # Payouts may be waiting for a top-up.
        closes=_hold(step),
        payer=move.payer,
    )


def _charged(move: Move) -> Account:
    if move.charged_to is None:
        raise ValueError("a top-up sets nothing aside")
    if move.to_shard is not None:
        return due_to(move.to_shard, move.asset)
    return Account(move.charged_to, move.asset, move.customer or "")


def _hold(step: MoveStep) -> str | None:
    return f"{step.saga_id}:{RESERVE}:reserve" if step.input["customer"] else None


def _entry(step: MoveStep, kind: str, *, debit: Account, credit: Account, closes: str | None = None) -> Entry:
    amount = step.input["amount"]
    return Entry(
        kind,
        key=f"{step.key}:{kind}",
        reference=step.input["reference"],
        debit={debit: amount},
        credit={credit: amount},
        closes=closes,
    )
