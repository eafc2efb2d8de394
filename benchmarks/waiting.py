"""Adds payouts that wait on their anchor to a home: one is really funded, and the rest are copies of it.

Each copy has its own order at the sandbox's anchor, so a worker claims it, asks the anchor over HTTP and puts
it back exactly as it would the original.
"""

import asyncio
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from typing import Any

import psycopg

from benchmarks.copying import Copier, Original
from benchmarks.network import CUSTOMER, Network, corridor, running, until
from corridor.app import Corridor
from corridor.identities import source_id
from corridor.payouts.waiting import LONGEST_POLL_SECONDS
from corridor.sandbox.anchor.order_book import OrderBook
from ledger.batching import run_alone

_SPACING = timedelta(microseconds=20)
_SPREADING_SECONDS = 18  # Allowed for the update, so that no polls pile up meanwhile.
_WAITING = "s.wake_at is not null and s.input ->> 'key' like 'waiting-%'"
_STEP = "sagas s join saga_steps t on (t.saga_id, t.name) = (s.id, 'partner.payout')"
_ORDERS = f"""
    select t.state ->> 'order' from {_STEP}
    where {_WAITING} and s.waiting_for like 'the anchor to deliver%'
"""
_ONE_ACTIVE = "select true from sagas where wake_at is not null having count(*) = 1"
# A payout that has waited for an hour is polled at the longest interval.
_FUNDED_EARLIER = f"""
    update saga_steps t set state = state || jsonb_build_object('funded_at', cast(:at as float8))
    from sagas s where (t.saga_id, t.name) = (s.id, 'partner.payout') and {_WAITING}
"""
# To whole seconds, as the engine ends its long waits.
_SPREAD = f"""
    update sagas s
    set wake_at = date_trunc('second', now() + make_interval(secs => :after + random() * :seconds))
    where {_WAITING}
"""
_POLLED = f"""
    select count(*) filter (where updated_at between :began and :ended), count(*) filter (
        where waiting_for like 'the anchor to deliver%'
    ) from sagas s where {_WAITING}
"""


class _Adder(Copier):
    """For a few more payouts on top of a long history, which is left as it is, indexes and all."""

    async def read(self, payout_id: str) -> Original:
        self._payout_id = payout_id
        original = await super().read(payout_id)
        self._columns = {"sagas": self._columns["sagas"]} | self._columns  # Foreign keys stay in force.
        return original

    async def _backdate_the_books(self, days: int) -> None:
        """The copies come after all that they hold."""

    async def _drop(self, sql: str, table: str = "") -> list[str]:
        return []

    async def _all(self, sql: str, values: Any = None) -> list[Any]:
        # The original's rows are looked for by their text, and only the latest need be read for that.
        begun = f"select max(age(xmin)) from saga_steps where saga_id = '{self._payout_id}'"
        latest = f"case when age(t.xmin) <= ({begun}) then t::text end"
        return await super()._all(sql.replace("where t::text", f"where {latest}"), values)


async def add_waiting(network: Network, count: int) -> None:
    app = network.app
    payout = await network.pay("waiting-original", "Test Silent")
    async with running(await corridor(app.settings.home, "worker")), asyncio.timeout(120):
        await until(lambda: network.rows(_ONE_ACTIVE))  # The history leaves a few to be paid.
        ((order_id,),) = await until(lambda: network.rows(_ORDERS))
    (order,) = (each for each in network.sandbox.anchors["mxn"].orders() if each.id == order_id)
    await network.rows(_FUNDED_EARLIER, at=time.time() - 3600)

    _, arguments = app.database.dialect.create_connect_args(app.database.url)
    async with await psycopg.AsyncConnection.connect(autocommit=True, **arguments) as connection:
        adder = _Adder(connection, _SPACING)
        original = await adder.read(payout)
        await adder.copy([original], _copies(app, original, count - 1), 0)
        await connection.execute("vacuum analyze")

    copied = {each for (each,) in await network.rows(_ORDERS)} - {order.id}
    with closing(sqlite3.connect(app.settings.home / "sandbox" / "sandbox.sqlite")) as database, database:
        book = OrderBook(database, order.anchor)
        for each in copied:
            book.add(order._replace(id=each, memo=each))


async def spread_polls(network: Network, *, after_seconds: float) -> None:
    """Evenly over the next interval, as if a worker had been running all along."""
    done_at = time.monotonic() + _SPREADING_SECONDS
    await network.rows(_SPREAD, after=_SPREADING_SECONDS + after_seconds, seconds=LONGEST_POLL_SECONDS)
    await run_alone(network.app.database, "vacuum analyze sagas")  # Of this update. The polls' own count.
    await asyncio.sleep(done_at - time.monotonic())


async def polled(network: Network, began: datetime, ended: datetime) -> tuple[int, int]:
    """How many were polled in that time, and how many the anchor last told to go on waiting."""
    ((during, still),) = await network.rows(_POLLED, began=began, ended=ended)
    return during, still


def _copies(app: Corridor, original: Original, count: int) -> Iterator[tuple[object, ...]]:
    begins, details = datetime.now(UTC), app.details.opened(original.id, original.details)
    for number in range(count):
        key = f"waiting-{number}"
        reference = app.identities.reference("payout", CUSTOMER, key)
        payout = str(app.identities.saga_id(reference))
        identity = payout, reference, source_id(reference), CUSTOMER, key
        yield number, 0, begins + number * _SPACING, *identity, app.details.sealed(payout, details)
