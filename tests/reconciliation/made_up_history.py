"""A Corridor with any number of delivered payouts behind it: in its books, on a network and at an anchor."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from random import Random
from typing import Any

from stellar_sdk import Keypair

import ledger
from anchors import Anchor, Order, OrderRequest, Refused, Stage, Unavailable, UnknownOrder
from bridge.movement import source_tag
from bridge.provisioning import begin_following
from corridor.app import Corridor, open_corridor
from corridor.customers import create_customer
from corridor.identities import source_id
from corridor.settings import Settings
from ledger import UNIT, XLM, Account, Entry, Kind, format_amount
from ledger.batching import Write, write_all
from tests.proxy import serving
from tests.reconciliation.made_up_horizon import PASSPHRASE, Json, MadeUpHorizon

_CHANNELS = 4
_AT_A_TIME = 1000

_SAGAS = """
    with saga as (
        insert into sagas (id, kind, status, wake_at, plan, input, commit_number, attempts)
        select id, 'payout', status, case when status = 'running' then now() end, '[]', input, 0, 0
        from jsonb_to_recordset(%s) given (id uuid, status text, input jsonb) returning id, input
    )
    insert into payouts (
        id, customer, key, route, request_fingerprint, details, anchor_order, external_order, outcome
    )
    select id, 'acme', id, 'mxn', '', '', known_as, known_as, input ->> 'outcome'
    from saga, concat('bank/', input ->> 'order') known_as
"""
_MOVEMENTS = """
    insert into movements (
        key, reference, kind, source_kind, destination, asset, amount, memo, tag, status, transaction
    )
    select key, reference, 'funding', 'treasury', destination, asset, amount, memo, tag, 'landed', transaction
    from jsonb_populate_recordset(null::movements, %s)
"""


def address(number: int) -> str:
    return Keypair.from_raw_ed25519_seed(number.to_bytes(32)).public_key


ISSUER, BANK, STRANGER = address(1), address(2), address(3)


class MadeUpAnchor(Anchor):
    def __init__(self, **_: object) -> None:
        self.orders: dict[str, Order] = {}
        self.asked = 0
        self.down = False

    async def open_order(self, request: OrderRequest) -> str:
        raise Refused("this anchor only remembers")

    async def order(self, order_id: str) -> Order:
        self.asked += 1
        if self.down:
            raise Unavailable("it is down")
        if order_id not in self.orders:
            raise UnknownOrder("the bank has no such order")
        return self.orders[order_id]


@dataclass
class Payout:
    id: str
    reference: str
    order: str
    amount: int
    transaction: str = ""


class MadeUpHistory:
    def __init__(self, app: Corridor, horizon: MadeUpHorizon, seed: int) -> None:
        self.app, self.horizon, self.anchor = app, horizon, app.rails.anchors["bank"]
        self.usdc = app.settings.asset("USDC")
        self.treasury, self.escrow = app.rails.bridge.treasury, app.rails.bridge.escrow
        self.channels = [app.rails.keys.channel(number) for number in range(_CHANNELS)]
        self.deposit_id = 0
        self.dice = Random(seed)
        self._made = 0
        self._entries: list[Entry] = []
        self._writes: list[Write] = []

    async def open(self) -> None:
        horizon, bookkeeper = self.horizon, self.app.rails.bridge.bookkeeper
        horizon.balances[self.treasury].update({XLM: 10_000 * UNIT, self.usdc: 10**6 * UNIT})
        horizon.balances[self.escrow].update({XLM: 10 * UNIT, self.usdc: 0})
        await begin_following(self.app.database, self.app.rails.horizon, bookkeeper.accounts)
        creation = horizon.transaction(self.treasury, memo=("text", bookkeeper.channels_memo(0).written))
        for index, each in enumerate(self.channels, start=1):
            created = {
                "funder": self.treasury,
                "account": each,
                "starting_balance": format_amount(100 * UNIT),
            }
            horizon.pay(
                creation, self.treasury, each, XLM, 100 * UNIT, index=index, type="create_account", **created
            )
        self.receive(10**9 * UNIT, memo=("id", str(self.deposit_id)))
        await self.commit()

    def receive(self, amount: int, *, sender: str = STRANGER, memo: tuple[str, str] | None = None) -> str:
        return self.horizon.pay(
            self.horizon.transaction(sender, memo=memo), sender, self.treasury, self.usdc, amount
        )

    async def deliver(self, count: int) -> None:
        for start in range(0, count, _AT_A_TIME):
            for _ in range(min(_AT_A_TIME, count - start)):
                self.payout()
            await self.commit()

    def payout(self, status: str = "completed", outcome: str = "delivered", **on_network: Any) -> Payout:
        """A funded one. `on_network` changes what the network shows of its funding: see `fund`."""
        self._made += 1
        reference = self.app.identities.reference("payout", "acme", str(self._made))
        # Few amounts, so that many payments look alike.
        amount = self.dice.choice((10, 25, 100)) * UNIT
        payout = Payout(str(self.app.identities.saga_id(reference)), reference, str(self._made), amount)
        payout.transaction = self.fund(payout, **on_network)
        hold, at_anchor = Account(Kind.HOLD, self.usdc, "acme"), Account(Kind.ANCHOR, self.usdc, "bank")
        available = Account(Kind.AVAILABLE, self.usdc, "acme")
        reserve = self.book(payout, "reserve", available, hold)
        funding = self.book(payout, "funding", at_anchor, Account(Kind.TREASURY, self.usdc))
        if outcome != "pending":
            self.book(
                payout, outcome, hold, at_anchor if outcome == "delivered" else available, closes=reserve
            )
        self.record_movement(payout, funding, payout.transaction)
        terms = {"reference": reference, "asset": self.usdc, "amount": amount, "order": payout.order}
        self._writes.append(
            Write(_SAGAS, {"id": payout.id, "status": status, "input": terms | {"outcome": outcome}})
        )
        stage, word = (Stage.DELIVERED, "completed") if outcome == "delivered" else (Stage.FAILED, "error")
        self.anchor.orders[payout.order] = Order(stage, word, amount_in=Decimal(amount) / UNIT)
        return payout

    def fund(self, payout: Payout, *, times: int = 1, **changes: Any) -> str:
        """Pay on the network, `times` in one transaction, and return its hash."""
        if not times:
            return payout.reference
        transaction = self.horizon.transaction(self.dice.choice(self.channels), memo=("id", payout.order))
        paid: Json = {"sender": self.treasury, "receiver": BANK, "asset": self.usdc, "amount": payout.amount}
        for index in range(1, times + 1):
            self.horizon.pay(
                transaction, index=index, from_muxed_id=str(source_id(payout.reference)), **paid | changes
            )
        return str(transaction["hash"])

    def book(
        self, payout: Payout, kind: str, debit: Account, credit: Account, closes: str | None = None
    ) -> str:
        key, amount = f"{payout.id}:step:{kind}", payout.amount
        self._entries.append(
            Entry(
                kind,
                key=key,
                reference=payout.reference,
                debit={debit: amount},
                credit={credit: amount},
                closes=closes,
            )
        )
        return key

    def record_movement(self, payout: Payout, key: str, transaction: str) -> None:
        movement = {"key": key, "reference": payout.reference, "destination": BANK, "asset": self.usdc}
        named = {"memo": f"id:{payout.order}", "tag": source_tag(source_id(payout.reference))}
        self._writes.append(
            Write(_MOVEMENTS, movement | named | {"amount": payout.amount, "transaction": transaction})
        )

    async def commit(self) -> None:
        """Write what has been gathered, and let the real follower book the deposits and the fees."""
        async with self.app.database.begin() as connection:
            await ledger.post(connection, self._entries)
            await write_all(connection, self._writes)
        self._entries, self._writes = [], []
        await self.app.rails.bridge.follower.catch_up()


@asynccontextmanager
async def made_up_history(database_url: str, *, seed: int = 1) -> AsyncIterator[MadeUpHistory]:
    horizon = MadeUpHorizon()
    async with serving(horizon.answer) as url:
        values = {
            "home": Path(),
            "database_url": database_url,
            "horizon_url": url,
            "network_passphrase": PASSPHRASE,
            "assets": {"USDC": ISSUER},
            "anchors": {"bank": {"adapter": f"{__name__}:MadeUpAnchor"}},
            "hash_key": "h" * 32,
            "channel_seed": "c" * 32,
            "treasury_secret": Keypair.from_raw_ed25519_seed(b"t" * 32).secret,
            "escrow_secret": Keypair.from_raw_ed25519_seed(b"e" * 32).secret,
        }
        async with open_corridor(Settings.model_validate(values)) as app:
            history = MadeUpHistory(app, horizon, seed)
            history.deposit_id = (await create_customer(app, "acme")).deposit_id
            await history.open()
            yield history
