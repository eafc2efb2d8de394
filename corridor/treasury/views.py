"""The treasury as every interface shows it."""

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

import ledger
from bridge.addresses import join_address
from bridge.history import SeenPayment, followed_account, payments_where
from corridor.app import Corridor
from corridor.database.connection import snapshot
from corridor.errors import CorridorError, NotFound
from corridor.plain import Json
from corridor.saga import SagaView, view_sagas
from corridor.text import typed_id
from corridor.trail import reason_of, trail_of
from corridor.treasury.saga import TREASURY_MOVE, Move
from ledger import Kind, format_amount

# One that went through the slot of an open movement is about to be booked by that movement.
_UNBOOKED = """
    p.claim is null and p.amount > 0 and p.sender <> p.receiver
    and p.sender in (select account from stellar_feeds)
    and not exists (
        select from channels c join movements m on m.key = c.movement
        where (c.account, c.sequence + 1, m.tag) = (p.transaction_source, p.transaction_sequence, p.tag)
    )
"""
_MOVES = "select id::text from sagas where kind = 'treasury' order by created_at desc limit :limit"
_CHANNELS = """
    select number, account, status, movement is not null as in_use, xlm from channels
    where status <> 'retired' order by number
"""


async def unbooked_payments(
    connection: AsyncConnection, *, only: str | None = None, limit: int | None = None
) -> list[SeenPayment]:
    """Those out of our accounts that the books lack."""
    return await payments_where(
        connection, _UNBOOKED + (" and p.id = :id" if only else ""), id=only, limit=limit
    )


async def show_treasury(app: Corridor, *, limit: int = 100) -> Json:
    """By the books, as far as workers have followed the network."""
    async with snapshot(app.database) as connection:
        treasury = await followed_account(connection, Kind.TREASURY)
        if treasury is None:
            raise CorridorError("there is no treasury yet: run `corridor init`")
        return {
            "treasury": treasury,
            "escrow": await followed_account(connection, Kind.ESCROW),
            "top_up_to": join_address(treasury, str(app.identities.company_id)),
            "balances": [
                {"account": account.name, "asset": account.asset.code, "balance": format_amount(balance)}
                for account, balance in sorted((await ledger.balances(connection)).items())
                if not account.kind.startswith("sim:")
            ],
            "in_suspense": [
                each.shown() for each in await payments_where(connection, "p.claim = 'suspense'", limit=limit)
            ],
            "unbooked": [each.shown() for each in await unbooked_payments(connection, limit=limit)],
        }


async def get_move(app: Corridor, move_id: str) -> Json:
    move_id = typed_id(move_id, "the id of a treasury move")
    async with snapshot((await app.shards.of_saga(move_id)).database) as connection:
        saga = (await view_sagas(connection, [move_id])).get(move_id)
        if saga is None or saga.kind != TREASURY_MOVE.kind:
            raise NotFound(f"there is no treasury move {move_id}")
        return _describe(saga) | await trail_of(connection, saga.input["reference"])


async def list_moves(app: Corridor, *, limit: int = 100) -> list[Json]:
    """Newest first."""
    async with snapshot(app.database) as connection:
        ids = list(await connection.scalars(text(_MOVES), {"limit": limit}))
        sagas = await view_sagas(connection, ids)
    return [_describe(sagas[each]) for each in ids]


async def list_channels(app: Corridor) -> list[Json]:
    """`xlm` is each one's balance as last seen."""
    async with app.database.connect() as connection:
        rows = (await connection.execute(text(_CHANNELS))).mappings()
        return [dict(each) | {"xlm": format_amount(each["xlm"])} for each in rows]


def _describe(saga: SagaView) -> Json:
    return {
        "id": saga.id,
        **Move.read(saga.input).shown(),
        "status": saga.status,
        "reason": reason_of(saga),
        "waiting_for": saga.waiting_for,
        "steps": [{"name": step.name, "status": step.status} for step in saga.steps],
        "created_at": saga.created_at,
    }
