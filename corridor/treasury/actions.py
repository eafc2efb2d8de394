"""The moves that a person can ask of the treasury. A worker makes each, once for its key."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self

from sqlalchemy.exc import IntegrityError

from bridge.addresses import join_address, split_address
from bridge.movement import NO_MEMO, source_tag
from corridor.app import Corridor
from corridor.customers import customer_name, get_customer
from corridor.errors import CorridorError
from corridor.identities import source_id
from corridor.operators.audit import Decision
from corridor.operators.decisions import Action, refusal
from corridor.operators.previews import Preview
from corridor.operators.rehearsal import rehearse_start
from corridor.plain import Json
from corridor.saga import SagaExists, Status, UnknownSaga
from corridor.text import one_line, typed_id
from corridor.treasury import strays
from corridor.treasury.destinations import check_destination, typed_address, typed_memo
from corridor.treasury.placed import OnShard
from corridor.treasury.saga import RESERVE, TREASURY_MOVE, Move
from corridor.treasury.views import get_move
from ledger import XLM, Kind, parse_amount


@dataclass(frozen=True, kw_only=True)
class _MoveAction(OnShard):
    key: str

    @abstractmethod
    async def _move(self, app: Corridor) -> Move: ...

    async def _check(self, app: Corridor, move: Move) -> None:
        ours = {account for each in app.shards.all for account in each.rails.bridge.accounts}
        if move.charged_to and split_address(move.to)[0] in ours:
            raise CorridorError("the destination is one of our own accounts")
        await check_destination(app, move.to, move.asset, move.amount, move.memo)

    async def prepare(self, app: Corridor) -> Self:
        prepared = replace(self, key=one_line(self.key, "the idempotency key", most=255))
        await prepared._is_new(app, await prepared._move(app))
        return prepared

    async def summary(self, app: Corridor) -> Json:
        return {"key": self.key} | (await self._move(app)).shown()

    async def preview(self, app: Corridor) -> list[Preview]:
        move = await self._move(app)
        if move.charged_to is None:  # A top-up is booked by the follower, as any deposit is.
            return []
        return [await rehearse_start(app, TREASURY_MOVE, self._saga_id(app, move), vars(move))]

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        move = await self._move(app)
        saga_id = self._saga_id(app, move)
        if await self._is_new(app, move):
            try:
                await app.engine.start(
                    TREASURY_MOVE,
                    saga_id,
                    vars(move),
                    without=() if move.charged_to else [RESERVE],
                    writes=[decision.line(saga_id, **await self.summary(app))],
                )
            except SagaExists:
                await self._is_new(app, move)
            except IntegrityError as error:
                raise refusal(error) from None
        return await get_move(app, saga_id)

    async def _is_new(self, app: Corridor, move: Move) -> bool:
        """Checks a new one. A repeat gets the first answer, whatever has changed since."""
        try:
            first = await app.engine.view(self._saga_id(app, move))
        except UnknownSaga:
            if not await self._was_sent(app, move):
                await self._check(app, move)
            return True
        if first.input != vars(move):
            raise CorridorError(f"the key {self.key!r} was already used for a different move, {first.id}")
        return False

    async def _was_sent(self, app: Corridor, move: Move) -> bool:
        """Before a restore. Then it must be let in to be booked, whatever its destination has become."""
        if move.charged_to is None:
            return False
        seen = await app.rails.bridge.seen(move.paid_from, source_tag(source_id(move.reference)))
        return any(each.claimed_by is None for each in seen)

    def _saga_id(self, app: Corridor, move: Move) -> str:
        return str(app.identities.saga_id(f"{move.reference} {self.key} on {app.shard}"))


@dataclass(frozen=True, kw_only=True)
class _Payment(_MoveAction):
    amount: str
    to: str
    asset: str | None = None
    memo_type: str | None = None
    memo: str | None = None

    def _paying(
        self, app: Corridor, kind: str, charged_to: Kind, paid_from: Kind, customer: str | None = None
    ) -> Move:
        return Move(
            kind=kind,
            reference=app.identities.reference(kind, customer or "", self.key),
            asset=app.settings.asset(self.asset),
            amount=_above_zero(self.amount),
            charged_to=charged_to,
            paid_from=paid_from,
            to=typed_address(self.to),
            memo=typed_memo(self.memo_type, self.memo),
            customer=customer,
        )


@dataclass(frozen=True, kw_only=True)
class Withdraw(_Payment):
    """From a customer's balance."""

    action = "treasury.withdraw"
    customer: str

    async def shard(self, app: Corridor) -> Corridor:
        return await app.shards.of_customer(customer_name(self.customer))

    async def _check(self, app: Corridor, move: Move) -> None:
        if (await get_customer(app, self.customer)).frozen:
            raise CorridorError(f"the customer {move.customer} is frozen", code="customer_frozen")
        await super()._check(app, move)

    async def _move(self, app: Corridor) -> Move:
        name = (await get_customer(app, self.customer)).name
        return self._paying(app, "withdrawal", Kind.AVAILABLE, Kind.TREASURY, name)


@dataclass(frozen=True, kw_only=True)
class WithdrawFees(_Payment):
    action = "treasury.withdraw_fees"

    async def _move(self, app: Corridor) -> Move:
        return self._paying(app, "fee_withdrawal", Kind.FEES, Kind.TREASURY)


@dataclass(frozen=True, kw_only=True)
class Sweep(_Payment):
    """Pay the bridge's operator, from the escrow, for what was spent on the far side."""

    action = "treasury.sweep"

    async def _move(self, app: Corridor) -> Move:
        return self._paying(app, "sweep", Kind.BRIDGE_PAYABLE, Kind.ESCROW)


@dataclass(frozen=True, kw_only=True)
class TopUp(_MoveAction):
    """From the company's own account."""

    action = "treasury.top_up"
    amount: str
    asset: str | None = None
    escrow: bool = False

    async def _move(self, app: Corridor) -> Move:
        bridge, payer = app.rails.bridge, app.rails.keys.top_up_account
        to = join_address(bridge.escrow if self.escrow else bridge.treasury, bridge.bookkeeper.company_id)
        if payer is None or payer in bridge.accounts:
            raise CorridorError(
                f"set top_up_secret to the key of the company's own account, or pay {to} from any wallet"
            )
        return Move(
            kind="top_up",
            reference=app.identities.reference("top_up", "", self.key),
            asset=XLM if self.asset == XLM else app.settings.asset(self.asset),
            amount=_above_zero(self.amount),
            charged_to=None,
            paid_from=Kind.CAPITAL,
            to=to,
            memo=NO_MEMO,
            payer=payer,
        )


@dataclass(frozen=True, kw_only=True)
class Return(_MoveAction):
    """Send a stray deposit back, whole, to where it came from. Only a second try needs a key."""

    action = "treasury.return"
    payment: str
    key: str = "first"
    memo_type: str | None = None
    memo: str | None = None

    async def _move(self, app: Corridor) -> Move:
        payment = await strays.one_payment(app, self.payment)
        if payment.receiver not in app.rails.bridge.accounts or not payment.sender.startswith("G"):
            raise CorridorError(f"payment {payment.id} is not a deposit from an account that can be paid")
        return Move(
            kind="return",
            reference=strays.return_reference(app, payment),
            asset=payment.asset,
            amount=payment.amount,
            charged_to=Kind.SUSPENSE,
            paid_from=app.rails.bridge.accounts[payment.receiver],
            to=join_address(payment.sender, payment.sender_id),
            memo=typed_memo(self.memo_type, self.memo),
            payment=payment.id,
        )

    async def _check(self, app: Corridor, move: Move) -> None:
        await strays.require_stray(app, await strays.one_payment(app, self.payment))
        await super()._check(app, move)


@dataclass(frozen=True, kw_only=True)
class CancelMove(Action):
    """Whether it came in time shows in how the move ends."""

    action = "treasury.cancel"
    move: str

    async def shard(self, app: Corridor) -> Corridor:
        return await app.shards.of_saga(typed_id(self.move, "the id of a treasury move"))

    async def prepare(self, app: Corridor) -> Self:
        move = await get_move(app, self.move)
        if move["status"] != Status.RUNNING:
            raise CorridorError(f"the move is {move['status']}")
        return replace(self, move=move["id"])

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        await app.engine.cancel(self.move, "the move was cancelled", writes=[decision.line(self.move)])
        return await get_move(app, self.move)


def _above_zero(amount: str) -> int:
    if (units := parse_amount(amount)) == 0:
        raise CorridorError("the amount must be above zero")
    return units
