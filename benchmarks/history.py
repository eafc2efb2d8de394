"""Fills a sandbox's home with ended payouts: a few are really paid, and the rest are copies of their rows.

The copies pass through the ledger's and the rollup's own triggers, so the books verify. They were never on
the sandbox's network, so the home is for reading: it will not reconcile.
"""

import argparse
import random
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from pathlib import Path
from typing import Any

import psycopg
import uvloop
from starlette.responses import Response

import ledger
from benchmarks.copying import Copier, Original
from corridor import logs
from corridor.api.serving import serving
from corridor.app import Corridor
from corridor.customers import create_customer
from corridor.identities import source_id
from corridor.operators.decisions import decide
from corridor.payouts.cancelling import cancel_payout
from corridor.payouts.creation import PayoutRequest, create_payout
from corridor.sandbox.home import sandbox_home
from corridor.testnet import fund_customer
from corridor.webhooks.actions import CreateEndpoint
from corridor.worker import work
from ledger import UNIT, Account, Entry, Kind

DAYS = 90
CUSTOMERS = [f"customer-{number:03}" for number in range(300)]  # The nth has 1/n of the first one's payouts.
ORIGINALS = "the-originals"

_ACCOUNTS = {
    "mxn": {"account": "723123456682660854"},
    "ngn": {"account": "0000014579", "bank_code": "011"},
    "eur": {"account": "DE89370400440532013000"},
    "ngn-direct": {"account": "0000014579", "bank_code": "011"},
}
_PAID, _CANCELLED = "Any Recipient", "Called Off"
# Route, amount, recipient, and share of the copies. Those without a share stay rare at any size.
_MIX = [
    ("mxn", "120", _PAID, 35),
    ("mxn", "18.5", _PAID, 25),
    ("eur", "240", _PAID, 17),
    ("ngn", "75", _PAID, 14),
    ("mxn", "60", "Test Refuse", 5),
    ("ngn", "45", "Test Refuse", 1),
    ("eur", "30", _CANCELLED, 3),
    ("ngn-direct", "10", _PAID, 0),
    *[("mxn", "10", "Test Fail", 0)] * 5,
]
_LEFT_PENDING = 5
# These name their event by its number, so they are not among the rows that mention a payout.
_DELIVERIES = """
    insert into webhook_deliveries (event_id, endpoint_id, created_at, attempted_at, due_at, status, attempts)
    select e.id, d.endpoint_id, e.published_at, e.published_at, null, d.status, d.attempts
    from events e, (select * from webhook_deliveries where status = 'delivered' limit 1) d
    where e.published_at > now() - make_interval(days => %s) on conflict do nothing
"""


@asynccontextmanager
async def home_with_history(home: Path, payouts: int) -> AsyncIterator[Corridor]:
    """Serves its sandbox meanwhile. A home that is already filled is used as it is."""
    filled = home / f"filled-{payouts}"
    if not filled.exists() and home.exists() and any(home.iterdir()):
        raise SystemExit(f"{home} is neither empty nor filled with {payouts} payouts")
    async with sandbox_home(home, ledger_seconds=0.05, channels=4, environment=False) as (sandbox, app):
        if not filled.exists():
            began = time.perf_counter()
            await _fill(app, payouts)
            filled.touch()
            print(f"  {payouts:,} payouts stored in {time.perf_counter() - began:.0f} s", flush=True)
        sandbox.ledger_seconds = 5
        yield app


async def _fill(app: Corridor, payouts: int) -> None:
    shares = await _pay_originals(app)
    asset = app.settings.asset(None)
    deposits = []
    for rank, name in enumerate(CUSTOMERS, 1):
        await create_customer(app, name)
        amount = 250 * UNIT * (100 + payouts // (5 * rank))
        debit, credit = Account(Kind.TREASURY, asset), Account(Kind.AVAILABLE, asset, name)
        deposits.append(
            Entry(
                "deposit",
                key=f"history:{name}",
                reference=name,
                debit={debit: amount},
                credit={credit: amount},
            )
        )
    async with app.database.begin() as connection:
        await ledger.post(connection, deposits)

    _, arguments = app.database.dialect.create_connect_args(app.database.url)
    spacing = timedelta(days=DAYS) / payouts
    async with await psycopg.AsyncConnection.connect(autocommit=True, **arguments) as connection:
        copier = Copier(connection, spacing)
        originals = [await copier.read(each) for each in shares]
        await copier.copy(
            originals, _copies(app, originals, list(shares.values()), payouts, spacing), DAYS + 1
        )
        await connection.execute(_DELIVERIES, [app.settings.webhooks.keep_days])
        await connection.execute("vacuum analyze")


async def _pay_originals(app: Corridor) -> dict[str, int]:
    async def create(number: int, route: str, amount: str, name: str) -> str:
        terms: dict[str, Any] = {"route": route, "amount": amount, "name": name, **_ACCOUNTS[route]}
        return await create_payout(
            app, PayoutRequest(customer=ORIGINALS, key=f"original-{number:02}", **terms)
        )

    await create_customer(app, ORIGINALS)
    await fund_customer(app, ORIGINALS, "5000")
    shares = {}
    for number, (route, amount, name, share) in enumerate(_MIX):
        payout = await create(number, route, amount, name)
        if name == _CANCELLED:
            await cancel_payout(app, payout)
        if share:
            shares[payout] = share
    async with serving(Response()) as url:
        await decide(app, None, CreateEndpoint(url=url), "a benchmark")
        await work(app, until_idle=True)
    for number in range(_LEFT_PENDING):
        await create(len(_MIX) + number, "mxn", "10", _PAID)
    return shares


def _copies(
    app: Corridor, originals: list[Original], shares: list[int], count: int, spacing: timedelta
) -> Iterator[tuple[object, ...]]:
    """Rows for `Copier.copy`, with the ids that Corridor itself would have given them."""
    draw = random.Random(0)
    begins = datetime.now(UTC) - timedelta(days=DAYS, minutes=1)
    details = [app.details.opened(each.id, each.details) for each in originals]
    kinds = draw.choices(range(len(originals)), shares, k=count)
    weights = list(accumulate(1 / rank for rank in range(1, len(CUSTOMERS) + 1)))
    for number, customer in enumerate(draw.choices(CUSTOMERS, cum_weights=weights, k=count)):
        kind, key = kinds[number], f"invoice-{number}"
        reference = app.identities.reference("payout", customer, key)
        payout = str(app.identities.saga_id(reference))
        sealed = app.details.sealed(payout, details[kind])
        yield (
            number,
            kind,
            begins + number * spacing,
            payout,
            reference,
            source_id(reference),
            customer,
            key,
            sealed,
        )


async def main(home: Path, payouts: int) -> None:
    logs.configure("error")
    async with home_with_history(home.absolute(), payouts):
        pass


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path, help="A new folder.")
    parser.add_argument("--payouts", type=int, default=1_000_000)
    uvloop.run(main(**vars(parser.parse_args())))
