"""Three-step sagas that book a payout's three entries, two of them on accounts that all sagas share."""

import asyncio
import time
from uuid import uuid4

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncEngine

import ledger
from corridor import logs
from corridor.database import schema
from corridor.database.connection import connect
from corridor.saga import Engine, Saga, Step, StepContext, Worker
from ledger import UNIT, Account, Asset, Entry, Kind

CUSTOMERS = 1000
CALLERS = 1000

USDC = Asset("USDC:" + "G" * 56)
TREASURY, ANCHOR, FEES = (
    Account(Kind.TREASURY, USDC),
    Account(Kind.ANCHOR, USDC, "one"),
    Account(Kind.FEES, USDC),
)
AMOUNT, FEE = 100 * UNIT, 2 * UNIT


async def reserve(step: StepContext[None]) -> None:
    available, hold = Account(Kind.AVAILABLE, USDC, step.input), Account(Kind.HOLD, USDC, step.input)
    debit, credit = {available: AMOUNT + FEE}, {hold: AMOUNT + FEE}
    step.book(Entry("reserve", key=step.key, reference=step.saga_id, debit=debit, credit=credit))


async def fund(step: StepContext[None]) -> None:
    step.book(
        Entry(
            "funding", key=step.key, reference=step.saga_id, debit={ANCHOR: AMOUNT}, credit={TREASURY: AMOUNT}
        )
    )


async def settle(step: StepContext[None]) -> None:
    debit, credit = {Account(Kind.HOLD, USDC, step.input): AMOUNT + FEE}, {ANCHOR: AMOUNT, FEES: FEE}
    hold = f"{step.saga_id}:reserve"
    step.book(
        Entry("delivered", key=step.key, reference=step.saga_id, debit=debit, credit=credit, closes=hold)
    )


# As in a payout, the reserve commits with the saga's creation.
SAGA = Saga("bench", [Step("reserve", reserve, at_start=True), Step("fund", fund), Step("settle", settle)])


async def measure(url: str, count: int, *, one_at_a_time: bool) -> float:
    """Sagas a second, from the first creation to the last completion."""
    logs.configure("warning")
    database = connect(url)
    await schema.migrate(database)
    await _deposit(database, count * (AMOUNT + FEE))
    numbers = iter(range(count))
    async with Engine(database, [SAGA], None) as engine:

        async def caller() -> None:
            for number in numbers:
                saga_id = uuid4()
                await engine.start(SAGA, saga_id, f"customer-{number % CUSTOMERS}")
                if one_at_a_time:
                    await engine.run(saga_id)

        began = time.perf_counter()
        if one_at_a_time:
            await caller()
        else:
            await asyncio.gather(*(caller() for _ in range(CALLERS)))
            await Worker(engine).run(until_idle=True)
        seconds = time.perf_counter() - began
    await _check(database, count)
    await database.dispose()
    return count / seconds


async def _deposit(database: AsyncEngine, amount: int) -> None:
    deposits = [
        Entry(
            "deposit",
            key=f"deposit-{number}",
            reference="",
            debit={TREASURY: amount},
            credit={Account(Kind.AVAILABLE, USDC, f"customer-{number}"): amount},
        )
        for number in range(CUSTOMERS)
    ]
    async with database.begin() as connection:
        await ledger.post(connection, deposits)


async def _check(database: AsyncEngine, count: int) -> None:
    async with database.connect() as connection:
        completed = await connection.scalar(text("select count(*) from sagas where status = 'completed'"))
        fees, findings = await ledger.balance(connection, FEES), await ledger.verify(connection)
    if completed != count or fees != count * FEE or findings:
        raise RuntimeError(f"the run was wrong: {completed} of {count} completed, fees {fees}, {findings}")
