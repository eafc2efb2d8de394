"""Customers: who holds a balance, and how they pay into it."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

import ledger
from bridge.addresses import join_address
from bridge.history import followed_account
from corridor.errors import Conflict, CorridorError, unknown_customer
from corridor.paging import Page, Text, paged
from corridor.plain import Json
from corridor.screening.rules import limits_of
from corridor.text import one_line
from ledger import Account, Asset, Kind, format_amount

if TYPE_CHECKING:
    from corridor.app import Corridor


# A name keeps the shard that it was first given, even if its creation broke off there.
_CLAIM_NAME = """
    insert into customer_names as n (name, shard) values (:name, :shard)
    on conflict (name) do update set shard = n.shard returning shard
"""
_CREATE = "insert into customers (name, deposit_id) values (:name, :id) on conflict (name) do nothing"
_LIST = """
    select name, created_at, frozen_at is not null as frozen from customers
    where name > :name order by name limit :count
"""


@dataclass(frozen=True)
class Balance:
    asset: Asset
    available: int
    hold: int


@dataclass(frozen=True)
class Customer:
    name: str
    deposit_id: int  # Pay the treasury with this as its muxed id, or as an id memo.
    balances: list[Balance]
    created_at: datetime
    frozen: bool


def customer_name(typed: str) -> str:
    return one_line(typed, "a customer's name", most=100)


async def create_customer(app: "Corridor", name: str, *, shard: int | None = None) -> Customer:
    """Without a shard, the name picks one."""
    name, shards = customer_name(name), app.shards
    if "/" in name or name in (".", ".."):
        raise CorridorError("a customer's name stands in URLs, so it cannot have a slash, or be . or ..")
    taken = Conflict(f"there is already a customer {name!r}", code="customer_exists")
    deposit_id = app.identities.number("deposit", name)
    home = shards.numbered(deposit_id % len(shards.all) if shard is None else shard)

    async def has_name(each: "Corridor") -> bool:
        return bool(await each.lookups.ask("exists (select from customers where name = q #>> '{}')", name))

    # The first shard may have been restored from before this name was given.
    if any((await shards.ask_all(has_name)).by_shard.values()):
        raise taken
    async with shards.first.database.begin() as connection:
        claimed = await connection.scalar(text(_CLAIM_NAME), {"name": name, "shard": home.shard})
    if shard not in (None, claimed):
        raise Conflict(f"the name {name!r} belongs to shard {claimed}", code="customer_exists")
    async with shards.numbered(claimed).database.begin() as connection:
        if not (await connection.execute(text(_CREATE), {"name": name, "id": deposit_id})).rowcount:
            raise taken
    return await get_customer(app, name)


async def get_customer(app: "Corridor", name: str, *, at: datetime | None = None) -> Customer:
    name = customer_name(name)
    async with (await app.shards.of_customer(name)).database.connect() as connection:
        row = await require_customer(connection, name)
        held = await ledger.balances(connection, name, at=at)
    assets = set(app.settings.all_assets)
    assets |= {account.asset for account in held if account.kind is Kind.AVAILABLE}
    balances = [
        Balance(
            asset,
            held.get(Account(Kind.AVAILABLE, asset, name), 0),
            held.get(Account(Kind.HOLD, asset, name), 0),
        )
        for asset in sorted(assets)
    ]
    return Customer(name, row.deposit_id, balances, row.created_at, row.frozen_at is not None)


async def show_customer(app: "Corridor", name: str, *, at: datetime | None = None) -> Json:
    customer = await get_customer(app, name, at=at)
    shard = await app.shards.of_customer(customer.name)
    return {
        "name": customer.name,
        **_shard_of(shard),
        "created_at": customer.created_at,
        "frozen": customer.frozen,
        "deposit": await deposit_instructions(app, customer),
        "balances": balances_shown(customer),
        "limits": await limits_of(shard, customer.name),
    }


def balances_shown(customer: Customer) -> list[Json]:
    return [
        {
            "asset": each.asset.code,
            "issuer": each.asset.issuer,
            "available": format_amount(each.available),
            "hold": format_amount(each.hold),
        }
        for each in customer.balances
    ]


async def list_customers(app: "Corridor", *, limit: int = 100, cursor: str | None = None) -> Page:
    """By name."""

    async def read(shard: "Corridor", last: Json | None, count: int) -> list[Json]:
        async with shard.database.connect() as connection:
            rows = await connection.execute(text(_LIST), (last or {"name": ""}) | {"count": count})
        return [dict(each) | _shard_of(shard) for each in rows.mappings()]

    return await paged(app, read, key={"name": Text}, limit=limit, cursor=cursor, descending=False)


async def deposit_instructions(app: "Corridor", customer: Customer) -> dict[str, str] | None:
    """Two ways to pay in, for wallets with and without muxed addresses. None until there is a treasury."""
    async with (await app.shards.of_customer(customer.name)).database.connect() as connection:
        treasury = await followed_account(connection, Kind.TREASURY)
    if treasury is None:
        return None
    address = join_address(treasury, customer.deposit_id)
    return {"address": address, "account": treasury, "memo_type": "id", "memo": str(customer.deposit_id)}


async def require_customer(connection: AsyncConnection, name: str) -> Any:
    """Return the customer's row."""
    found = await connection.execute(text("select * from customers where name = :name"), {"name": name})
    if (row := found.one_or_none()) is None:
        raise unknown_customer(name)
    return row


async def owners_of(connection: AsyncConnection, deposit_ids: Collection[str]) -> dict[str, str]:
    ids = [int(each) for each in deposit_ids if int(each) < 2**63]  # Stellar's ids are unsigned.
    sql = text("select deposit_id, name from customers where deposit_id = any(cast(:ids as bigint[]))")
    return {str(deposit_id): name for deposit_id, name in await connection.execute(sql, {"ids": ids})}


def _shard_of(shard: "Corridor") -> Json:
    return {"shard": shard.shard} if len(shard.shards.all) > 1 else {}
