"""Customers: who holds a balance, and how they pay into it."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

import ledger
from bridge.history import followed_account
from corridor.errors import Conflict, NotFound
from corridor.text import one_line
from ledger import Account, Asset, Kind

if TYPE_CHECKING:
    from corridor.app import Corridor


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


def customer_name(typed: str) -> str:
    return one_line(typed, "a customer's name", most=100)


async def create_customer(app: "Corridor", name: str) -> Customer:
    name = customer_name(name)
    async with app.database.begin() as connection:
        created = await connection.execute(
            text(
                "insert into customers (name, deposit_id) values (:name, :id) on conflict (name) do nothing"
            ),
            {"name": name, "id": app.identities.number("deposit", name)},
        )
    if not created.rowcount:
        raise Conflict(f"there is already a customer {name!r}")
    return await get_customer(app, name)


async def get_customer(app: "Corridor", name: str, *, at: datetime | None = None) -> Customer:
    name = customer_name(name)
    async with app.database.connect() as connection:
        deposit_id = await require_customer(connection, name)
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
    return Customer(name, deposit_id, balances)


async def deposit_instructions(app: "Corridor", customer: Customer) -> dict[str, str] | None:
    """Two ways to pay in, for wallets with and without muxed addresses. None until there is a treasury."""
    async with app.database.connect() as connection:
        treasury = await followed_account(connection, Kind.TREASURY)
    if treasury is None:
        return None
    from stellar_sdk import MuxedAccount  # Slow to import, and needed nowhere else here.

    address = MuxedAccount(treasury, customer.deposit_id).universal_account_id
    return {"address": address, "account": treasury, "memo_type": "id", "memo": str(customer.deposit_id)}


async def require_customer(connection: AsyncConnection, name: str) -> int:
    """Return the customer's deposit id."""
    deposit_id = await connection.scalar(
        text("select deposit_id from customers where name = :name"), {"name": name}
    )
    if deposit_id is None:
        raise NotFound(f"there is no customer {name!r}", code="unknown_customer")
    return int(deposit_id)


async def owners_of(connection: AsyncConnection, deposit_ids: Collection[str]) -> dict[str, str]:
    ids = [int(each) for each in deposit_ids if int(each) < 2**63]  # Stellar's ids are unsigned.
    sql = text("select deposit_id, name from customers where deposit_id = any(cast(:ids as bigint[]))")
    return {str(deposit_id): name for deposit_id, name in await connection.execute(sql, {"ids": ids})}
