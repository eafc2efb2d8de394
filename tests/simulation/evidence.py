"""What the checker goes by: Horizon, the anchors' and the far side's own records, and the journal.

Nothing here or in the checker imports Corridor.
"""

from base64 import b64decode
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

import psycopg

from tests.simulation.routes import ROUTES, stroops

_ENTRIES = """
    select id, key, reference, extract(epoch from booked_at)::float8, accounts, amounts
    from ledger_entries order by id
"""


class Payment(NamedTuple):
    """USDC that moved on Stellar. Our accounts, the anchors' and the wallet go by those names."""

    sender: str
    receiver: str
    amount: int
    closed_at: float
    transaction: str
    receiver_id: str | None = None
    memo: str | None = None


class Order(NamedTuple):
    anchor: str
    amount: int
    memo: str
    opened_at: float
    expires_at: float | None  # Its quote's.


class FarFunding(NamedTuple):
    amount: int
    refunded: int


class Delivery(NamedTuple):
    anchor: str
    recipient: str
    amount: int  # Its order's.
    at: float
    received: Decimal = Decimal(0)  # In the recipient's currency.
    withheld: int = 0  # Of the amount, to be refunded.


class Account(NamedTuple):
    kind: str
    owner: str = ""
    asset: str = "USDC"


class Entry(NamedTuple):
    id: int
    key: str
    reference: str
    booked_at: float
    postings: list  # Of accounts and amounts. A debit is positive.


@dataclass
class Told:
    """What the simulation's clients and operators asked for, and were answered."""

    deposit_ids: dict = field(default_factory=dict)  # To the customer.
    requests: dict = field(default_factory=dict)  # By amount, from the moment that each is first sent.
    accepted: set = field(default_factory=set)  # Amounts, as are the rest.
    cancelled: set = field(default_factory=set)
    too_late: set = field(default_factory=set)
    written_off: set = field(default_factory=set)
    supplied: set = field(default_factory=set)
    prices: dict = field(default_factory=dict)  # To the least that the recipient is to get.
    shortfalls: dict = field(default_factory=dict)  # To what the operator let the anchor keep of a refund.


@dataclass
class Evidence:
    told: Told
    payments: list[Payment]
    far_fundings: list[FarFunding]
    deliveries: list[Delivery]
    on_network: dict  # Balances, by account.
    entries: list[Entry]
    balances: dict  # As the database has stored them.
    sagas: dict  # Status, by id.
    orders: list[Order] = field(default_factory=list)


async def gather(outside, database_url, told):
    """The journal is read first, so that whatever it has booked is in the other records."""
    entries, balances, sagas = await _read_journal(database_url)
    treasury, escrow = outside.treasury.public_key, outside.escrow.public_key
    names = {treasury: "treasury", escrow: "escrow", outside.wallet: "wallet"}
    names |= {anchor.account: f"anchor {name}" for name, anchor in outside.sandbox.anchors.items()}

    of_treasury = await _feed(outside, treasury, join="transactions")
    of_escrow = await _feed(outside, escrow, join="transactions")
    channels = {each["account"] for each in of_treasury if each.get("funder") == treasury}
    usdc = outside.sandbox.issuer.public_key
    payments = [
        Payment(
            names.get(each["from"], each["from"]),
            names.get(each["to"], each["to"]),
            stroops(each["amount"]),
            datetime.fromisoformat(each["created_at"]).timestamp(),
            each["transaction_hash"],
            each.get("to_muxed_id"),
            each["transaction"].get("memo"),
        )
        for _, each in sorted({int(each["id"]): each for each in of_treasury + of_escrow}.items())
        if (each.get("asset_code"), each.get("asset_issuer")) == ("USDC", usdc)
    ]

    on_network = defaultdict(int)
    for kind, addresses in (("treasury", [treasury]), ("escrow", [escrow]), ("channels", channels)):
        for address in addresses:
            for held in (await outside.stellar.get(f"/accounts/{address}")).body.get("balances", ()):
                on_network[Account(kind, "", held.get("asset_code", "XLM"))] += stroops(held["balance"])

    orders = {order.id: order for order in outside.orders()}
    deliveries = [
        Delivery(
            name,
            each.recipient,
            order.amount,
            order.completed_at,
            Decimal(each.amount_out),
            order.amount - stroops(each.amount),
        )
        for name, anchor in outside.sandbox.anchors.items()
        for each in anchor.deliveries()
        for order in [orders[each.order_id]]
    ]
    far_fundings = await _read_far_side(outside, of_escrow, orders.values())
    opened = [
        Order(each.anchor, each.amount, each.memo, each.started_at, each.expires_at)
        for each in orders.values()
    ]
    return Evidence(told, payments, far_fundings, deliveries, on_network, entries, balances, sagas, opened)


async def _read_journal(url):
    async with await psycopg.AsyncConnection.connect(url) as connection:

        async def rows(statement):
            return await (await connection.execute(statement)).fetchall()

        await connection.execute("set transaction isolation level repeatable read, read only")
        accounts, balances = {}, {}
        for number, kind, owner, asset, balance in await rows(
            "select id, kind, owner, asset, balance from ledger_accounts"
        ):
            accounts[number] = account = Account(kind, owner, asset.partition(":")[0])
            balances[account] = int(balance)
        entries = [
            Entry(*heading, [(accounts[each], amount) for each, amount in zip(numbers, amounts, strict=True)])
            for *heading, numbers, amounts in await rows(_ENTRIES)
        ]
        return entries, balances, dict(await rows("select id::text, status from sagas"))


async def _feed(outside, account, **options):
    found, cursor = [], "0"
    path = f"/accounts/{account}/payments"
    while page := await outside.stellar.records(path, cursor=cursor, limit=200, **options):
        found += page
        cursor = page[-1]["paging_token"]
    return found


async def _read_far_side(outside, of_escrow, orders):
    """It has no list, so it is asked about every reference that the network or an anchor has seen."""
    transactions = [each["transaction"] for each in of_escrow]
    references = {b64decode(each["memo"]).hex() for each in transactions if each["memo_type"] == "hash"}
    off_hub = {anchor for route in ROUTES.values() if route.leaves_hub for anchor in route.anchors}
    references |= {order.funding_id for order in orders if order.anchor in off_hub and order.funding_id}
    fundings = []
    for reference in references:
        url = f"{outside.sandbox.far_side_url}/fundings/{reference}"
        record = (await outside.stellar.request("GET", url)).body
        if record.get("status") == "funded":
            fundings.append(FarFunding(stroops(record["amount"]), stroops(record["refunded"])))
    return fundings
