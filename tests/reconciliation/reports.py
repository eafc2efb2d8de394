"""Looking into a run's report."""

from sqlalchemy import text

from corridor.operators.decisions import decide
from corridor.reconciling.resolving import ResolveBreak


def kinds(report):
    assert report["unreadable"] == []
    return sorted(each["kind"] for each in report["breaks"])


def proved(report, account="treasury", asset="USDC"):
    (row,) = (each for each in report["proof"] if (each["account"], each["asset"]) == (account, asset))
    return row


def drifts(report):
    return {
        (each["account"], each["asset"]): each["drift"] for each in report["proof"] if float(each["drift"])
    }


async def sql(app, *statements, **values):
    async with app.database.begin() as connection:
        for each in statements:
            result = await connection.execute(text(each), values)
        return result.all() if result.returns_rows else None


async def resolve(app, found, **how):
    return await decide(app, None, ResolveBreak(id=found["id"], **how), "a test")
