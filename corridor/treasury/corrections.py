"""What a person books about a payment that Corridor could not place."""

from dataclasses import dataclass, replace
from typing import Self

from bridge.history import SeenPayment, claim_payment
from bridge.movement import outside_account
from corridor.app import Corridor
from corridor.customers import get_customer
from corridor.errors import CorridorError
from corridor.operators.audit import Decision
from corridor.operators.decisions import commit
from corridor.operators.previews import Preview
from corridor.plain import Json
from corridor.treasury import strays
from corridor.treasury.placed import OnShard
from corridor.treasury.views import unbooked_payments
from ledger import Account, Entry, Kind

_COMPANY_ACCOUNTS = (Kind.CAPITAL, Kind.LOSSES)


@dataclass(frozen=True, kw_only=True)
class Assign(OnShard):
    """Money in suspense is a customer's, or the company's: `capital`, or `losses` for a late refund."""

    action = "treasury.assign"
    payment: str
    customer: str | None = None
    account: str | None = None

    async def prepare(self, app: Corridor) -> Self:
        return replace(self, payment=(await self._find(app))[0].id)

    async def summary(self, app: Corridor) -> Json:
        payment, owner = await self._find(app)
        return payment.shown() | {"account": owner.name}

    async def preview(self, app: Corridor) -> list[Preview]:
        return [_assignment(*await self._find(app))]

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        payment, owner = await self._find(app)
        decision.require_as_shown(booking := _assignment(payment, owner))
        await app.rails.bridge.follower.outwait_the_quiet()
        await strays.require_still_here(app, payment)
        await commit(
            app,
            claim_payment(payment.id, payment.amount, "suspense", "assigned", owner.name),
            decision.line(payment.id, to=owner.name),
            entries=booking.entries,
        )
        return payment.shown() | {"booked_as": "assigned", "account": owner.name}

    async def _find(self, app: Corridor) -> tuple[SeenPayment, Account]:
        if self.account not in ((None,) if self.customer is not None else _COMPANY_ACCOUNTS):
            raise CorridorError("name either a customer, or the account capital or losses")
        payment = await strays.one_payment(app, self.payment)
        await strays.require_stray(app, payment)
        if self.customer is None:
            return payment, Account(Kind(str(self.account)), payment.asset)
        if payment.asset not in app.settings.all_assets:
            raise CorridorError(f"customers cannot hold {payment.asset.code}")
        name = (await get_customer(app, self.customer)).name
        if (home := await app.shards.home_of(name)) != app.shard:
            raise CorridorError(
                f"the payment is on shard {app.shard}, and {name} can spend only on shard {home}: assign it"
                f" to a customer of shard {app.shard} and transfer it from there, or return it"
            )
        return payment, Account(Kind.AVAILABLE, payment.asset, name)


@dataclass(frozen=True, kw_only=True)
class BookOutside(OnShard):
    """Book a payment of ours that no movement made. If its request turns up after all, this is reversed."""

    action = "treasury.book"
    payment: str

    async def prepare(self, app: Corridor) -> Self:
        return replace(self, payment=(await self._find(app)).id)

    async def summary(self, app: Corridor) -> Json:
        return (await self._find(app)).shown()

    async def preview(self, app: Corridor) -> list[Preview]:
        return [booked_as_outside(app, await self._find(app))[0]]

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        payment = await self._find(app)
        booking, charged = booked_as_outside(app, payment)
        decision.require_as_shown(booking)
        await commit(
            app,
            claim_payment(payment.id, payment.amount, None, "outside", None),
            decision.line(payment.id, to=charged.name),
            entries=booking.entries,
        )
        return payment.shown() | {"booked_as": "outside", "account": charged.name}

    async def _find(self, app: Corridor) -> SeenPayment:
        payment = await strays.one_payment(app, self.payment)
        async with app.database.connect() as connection:
            if not await unbooked_payments(connection, only=payment.id):
                cause = (
                    f"booked as {payment.claim}" if payment.claim else "a worker's to book, or moved nothing"
                )
                raise CorridorError(f"payment {payment.id} is {cause}")
        if payment.type.startswith("path_payment"):
            raise CorridorError(
                "a path payment spends another amount than it delivers, and cannot be booked so"
            )
        return payment


def _assignment(payment: SeenPayment, owner: Account) -> Preview:
    return Preview(payment.id, [_entry("assigned", payment, Account(Kind.SUSPENSE, payment.asset), owner)])


def booked_as_outside(app: Corridor, payment: SeenPayment) -> tuple[Preview, Account]:
    """With the account that bears it."""
    accounts = app.rails.bridge.accounts
    source = Account(accounts[payment.sender], payment.asset)
    charged = outside_account(accounts.get(payment.receiver), payment.asset)
    return Preview(payment.id, [_entry("outside", payment, charged, source)]), charged


def _entry(kind: str, payment: SeenPayment, debit: Account, credit: Account) -> Entry:
    return Entry(
        kind,
        key=f"payment:{payment.id}:{kind}",
        reference=payment.transaction,
        debit={debit: payment.amount},
        credit={credit: payment.amount},
        happened_at=payment.at if kind == "outside" else None,
    )
