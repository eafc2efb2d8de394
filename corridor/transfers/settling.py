"""Paying, from treasury to treasury, what the shards owe each other.

Only net positions count: a shard that owes on the whole pays one that is owed on the whole. Its cover
includes that debt, so it has the money, and debts that run in a circle need no payment at all.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy.exc import IntegrityError

from bridge.addresses import join_address
from bridge.history import payments_where
from bridge.movement import NO_MEMO, source_tag
from corridor.app import Corridor
from corridor.company_rows import introduce
from corridor.identities import source_id
from corridor.operators.audit import Decision
from corridor.operators.decisions import Action
from corridor.plain import Json
from corridor.saga import SagaExists
from corridor.treasury.saga import TREASURY_MOVE, Move
from corridor.treasury.views import get_move
from ledger import Asset, Kind, format_amount
from ledger.batching import Write

# A payment that is under way has left its payer's debt, and has not yet reached the other's claim.
_POSITION = """
    select json_build_object(
        'accounts', array(
            select json_build_array(asset, owner, balance::text) from ledger_accounts where kind = 'clearing'
        ),
        'short', array(select distinct asset from movements where held_back = 'funds' and status = 'open'
                       and source_kind = 'treasury' and kind <> 'settlement'),
        'paying', array(
            select json_build_array(input -> 'asset', to_shard, input -> 'amount')
            from (select * from settlements order by number desc limit 100) latest join sagas on id = saga_id
            where status not in ('completed', 'compensated', 'aborted')
        ),
        'next', coalesce((select max(number) from settlements), 0) + 1
    )
"""
_RECORD = "insert into settlements select * from jsonb_populate_recordset(null::settlements, %s)"
_CHECK = "select settlement_check(%s)"
_LOOK_AHEAD = 100


@dataclass(frozen=True)
class _Payment:
    payer: int
    payee: int
    asset: Asset
    amount: int


@dataclass(frozen=True, kw_only=True)
class Settle(Action):
    action = "shards.settle"
    alone = True  # The money stays the company's, and workers do the same unasked.

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        # A payment that has landed and is not booked would look still owed.
        await app.shards.ask_all(lambda shard: shard.rails.bridge.follower.catch_up())
        positions = await _positions(app)
        started = [await _pay(app, each, positions[each.payer], decision) for each in _plan(positions)]
        return {"moves": [await get_move(app, each) for each in started if each]}


async def list_shards(app: Corridor) -> list[Json]:
    """`net` is what the others owe it, less what it owes them."""
    positions = await _positions(app)
    return [
        {"shard": number, "reachable": number in positions, "asset": asset.code}
        | {"net": format_amount(_net(positions[number], asset)) if number in positions else None}
        for number in range(len(app.shards.all))
        for asset in app.settings.all_assets
    ]


async def settle_if_short(shard: Corridor) -> None:
    """Pay this shard's part of what is owed to any whose treasury has run short."""
    positions = await _positions(shard)
    if (own := positions.get(shard.shard)) is None or await _adopt_forgotten(shard, own):
        return
    for payment in _plan(positions, only_short=True):
        if payment.payer == shard.shard:
            await shard.shards.numbered(payment.payee).rails.bridge.follower.catch_up()
            if payment in _plan(positions := await _positions(shard), only_short=True):
                await _pay(shard, payment, positions[shard.shard], None)


async def _positions(app: Corridor) -> dict[int, Any]:
    return (await app.shards.ask_all(lambda shard: shard.lookups.ask(_POSITION, None))).by_shard


def _net(position: Json, asset: Asset) -> int:
    return sum(int(balance) for its_asset, _, balance in position["accounts"] if its_asset == asset)


def _plan(positions: dict[int, Any], *, only_short: bool = False) -> list[_Payment]:
    payments = []
    for asset in sorted({Asset(account[0]) for each in positions.values() for account in each["accounts"]}):
        nets = {number: _net(each, asset) for number, each in positions.items()}
        for its_asset, payee, amount in (move for each in positions.values() for move in each["paying"]):
            if its_asset == asset and nets.get(payee, 0) > 0:
                nets[payee] = max(nets[payee] - amount, 0)
        for payee in (each for each in nets if not only_short or asset in positions[each]["short"]):
            for payer in sorted(nets, key=nets.__getitem__):
                if (amount := min(-nets[payer], nets[payee])) > 0:
                    payments.append(_Payment(payer, payee, asset, amount))
                    nets[payer] += amount
                    nets[payee] -= amount
    return payments


async def _pay(
    app: Corridor, payment: _Payment, position: Json, decision: Decision | None, *, was_sent: bool = False
) -> str | None:
    """Returns the move's id, or None if somebody else has just settled."""
    payer, payee = app.shards.numbered(payment.payer), app.shards.numbered(payment.payee)
    if not was_sent and await _adopt_forgotten(payer, position):
        return None
    await introduce(payer, payee)
    move = Move(
        kind="settlement",
        reference=_reference(payer, position["next"]),
        asset=payment.asset,
        amount=payment.amount,
        charged_to=Kind.CLEARING,
        paid_from=Kind.TREASURY,
        to=join_address(payee.rails.bridge.treasury, payee.rails.bridge.bookkeeper.company_id),
        memo=NO_MEMO,
        to_shard=payment.payee,
    )
    saga_id = str(app.identities.saga_id(move.reference))
    writes = [Write(_RECORD, {"number": position["next"], "saga_id": saga_id, "to_shard": payment.payee})]
    writes += [] if was_sent else [Write(_CHECK, {"asset": payment.asset})]
    writes += [decision.line(saga_id, **move.shown())] if decision else []
    with suppress(SagaExists, IntegrityError):
        await payer.engine.start(TREASURY_MOVE, saga_id, vars(move), writes=writes)
        position["next"] += 1
        return saga_id
    return None


async def _adopt_forgotten(shard: Corridor, position: Json) -> bool:
    """After a restore nobody replays a settlement, so the network is asked for those of the next numbers.

    The very next would not do: one that failed or was cancelled has left nothing there.
    """
    numbers = range(position["next"], position["next"] + _LOOK_AHEAD)
    by_tag = {source_tag(source_id(_reference(shard, each))): each for each in numbers}
    payees = {each.rails.bridge.treasury: each.shard for each in shard.shards.all}
    ours = "p.tag = any(:tags) and p.sender = :treasury"  # Anyone can copy a source id.
    async with shard.database.connect() as connection:
        found = await payments_where(
            connection, ours, tags=list(by_tag), treasury=shard.rails.bridge.treasury
        )
    forgotten = {by_tag[str(each.tag)]: each for each in found if each.receiver in payees}
    for number, sent in sorted(forgotten.items()):
        payment = _Payment(shard.shard, payees[sent.receiver], sent.asset, sent.amount)
        await _pay(shard, payment, position | {"next": number}, None, was_sent=True)
    return bool(forgotten)


def _reference(payer: Corridor, number: int) -> str:
    return payer.identities.reference("settlement", str(payer.shard), str(number))
