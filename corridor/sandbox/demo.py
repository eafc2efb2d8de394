"""The demo: real payouts in a throwaway home. All that it reports is read back from the running system."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ledger
from corridor.app import Corridor
from corridor.customers import create_customer, get_customer
from corridor.errors import CorridorError
from corridor.payouts.creation import PayoutRequest, create_payout
from corridor.payouts.views import get_payout
from corridor.sandbox.home import sandbox_home
from corridor.testnet import fund_customer
from corridor.worker import work
from ledger import Account, Kind, format_amount

Json = dict[str, Any]

_CUSTOMER = "demo"
_ACCOUNTS = {"mxn": ("723123456682660854", None), "ngn": ("0000014579", "011")}
# What each payout is there to show, its route, amount and recipient, and the status that it should reach.
_SCRIPT = [
    ("Delivered, on the hub", "mxn", "100", "Demo Recipient", "completed"),
    ("Delivered, off the hub", "ngn", "250", "Demo Recipient", "completed"),
    ("Refused by the anchor, on the hub", "mxn", "40", "Test Refuse", "compensated"),
    ("Refused by the anchor, after crossing the bridge", "ngn", "75", "Test Refuse", "compensated"),
    ("Failed after the anchor was funded", "mxn", "60", "Test Fail", "manual_review"),
]


async def run_demo(on_payout: Callable[[Json], None]) -> Json:
    with tempfile.TemporaryDirectory(prefix="corridor-demo-") as folder:
        # Without the environment: a CORRIDOR_DATABASE_URL there may well be production's.
        home = sandbox_home(Path(folder), ledger_seconds=0.2, channels=2, environment=False)
        async with home as (_, app):
            await create_customer(app, _CUSTOMER)
            await fund_customer(app, _CUSTOMER, "1000")
            payouts = []
            for number, (title, route, amount, name, expected) in enumerate(_SCRIPT):
                account, bank_code = _ACCOUNTS[route]
                request = PayoutRequest(
                    customer=_CUSTOMER,
                    route=route,
                    amount=amount,
                    key=f"demo-{number}",
                    name=name,
                    account=account,
                    bank_code=bank_code,
                )
                payouts.append({"title": title, "expected": expected} | await _pay(app, request))
                on_payout(payouts[-1])
            async with app.database.connect() as connection:
                findings = [each.detail for each in await ledger.verify(connection)]
            findings += [
                f"payout {each['id']} ended {each['status']}"
                for each in payouts
                if each["status"] != each["expected"]
            ]
            return {"payouts": payouts, "findings": findings + await _differences_from_network(app)}


async def _pay(app: Corridor, request: PayoutRequest) -> Json:
    before = await _balances(app)
    payout_id = await create_payout(app, request)
    await work(app, until_idle=True)
    payout = await get_payout(app, payout_id)
    for each in payout["transactions"]:
        record = await app.rails.horizon.transaction(each["hash"])
        if record is None:
            raise CorridorError(f"Horizon does not have transaction {each['hash']}")
        each |= {"ledger": record.ledger, "memo": record.memo}
    return payout | {"before": before, "after": await _balances(app)}


async def _balances(app: Corridor) -> dict[str, str]:
    (customer,) = (await get_customer(app, _CUSTOMER)).balances
    amounts = {"customer available": customer.available, "customer hold": customer.hold}
    for kind, held in (await _on_network(app)).items():
        amounts[f"{kind} on Stellar"] = held.get(customer.asset, 0)
    return {name: format_amount(amount) for name, amount in amounts.items()}


async def _on_network(app: Corridor) -> dict[Kind, dict[ledger.Asset, int]]:
    accounts = app.rails.bridge.accounts
    records = {kind: await app.rails.horizon.account(address) for address, kind in accounts.items()}
    return {kind: record.balances if record else {} for kind, record in records.items()}


async def _differences_from_network(app: Corridor) -> list[str]:
    async with app.database.connect() as connection:
        books = await ledger.balances(connection)
    return [
        f"the {kind} holds {format_amount(amount)} {asset.code} on Stellar, and the books differ"
        for kind, held in (await _on_network(app)).items()
        for asset, amount in held.items()
        if books.get(Account(kind, asset), 0) != amount
    ]
