"""What this shard says that it owes each shard, against what that shard says it is owed.

Two databases have no common instant. So this one is read first, and what it then had under way,
or did not have yet, is left out on both sides. What remains must cancel to the last digit.
"""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from bridge import BridgeError
from corridor.app import Corridor
from corridor.database.connection import snapshot
from corridor.errors import TryLater
from corridor.explaining import explain
from ledger import XLM
from ledger.accounts import due_from, due_to
from reconciliation.findings import BreakKind, Finding, Findings

Side = tuple[AsyncConnection, str]  # With the owner of its clearing accounts.

_MOST_NAMED = 1000
_BALANCES = "select asset, '', balance from ledger_accounts where kind = 'clearing' and owner = :owner"
_MOVED = """
    select a.asset, e.reference, sum(p.amount)
    from unnest(cast(:references as text[])) r (reference) join ledger_entries e on e.reference = r.reference
    cross join unnest(e.accounts, e.amounts) p (account_id, amount)
    join ledger_accounts a on a.id = p.account_id and a.kind = 'clearing' and a.owner = :owner group by 1, 2
"""
_REFERENCES = """
    select e.reference from ledger_accounts a
    join ledger_postings p on p.account_id = a.id join ledger_entries e on e.id = p.entry_id
    where a.kind = 'clearing' and a.owner = :owner
"""
_OPEN = """
    select input ->> 'reference' from transfers join sagas using (id)
    where state in ('STARTED', 'FRAUD_OK', 'DEBIT_PENDING', 'DEBITED', 'COMPENSATING')
"""
_RECENT = """
    select input ->> 'reference' from transfers t join sagas using (id)
    where t.created_at > cast(:at as timestamptz) - interval '2 min'
"""
# The payer books a settlement under its reference, and the payee under its transaction.
_SETTLEMENTS = """
    select input ->> 'reference' as reference, (
        select coalesce(
            (select transaction from movements where reference = input ->> 'reference' and status = 'landed'),
            (select transaction from stellar_payments where successful and tag = (
                select tag from movements where reference = input ->> 'reference'
            ) limit 1)
        )
    ) as transaction, status <> 'completed' or s.updated_at > :since as is_fresh
    from settlements join sagas s on s.id = saga_id
"""


async def check_clearing(app: Corridor, findings: Findings) -> None:
    for other in app.shards.all:
        try:
            findings.found += await app.shards.ask(other, partial(_compare, app), seconds=None)
            findings.read.add(_source(other))
        except (TryLater, BridgeError) as error:
            findings.unreadable.append(str(explain(error)))


async def _compare(app: Corridor, other: Corridor) -> list[Finding]:
    async with snapshot(app.database) as ours, snapshot(other.database) as theirs:
        at = (await ours.execute(text("select now()"))).scalar_one()  # A snapshot begins with its first read.
        sides = [(ours, due_to(other.shard, XLM).owner), (theirs, due_from(app.shard, XLM).owner)]
        totals = await _sum(sides, _BALANCES)
        if not any(totals.values()):
            return []
        since = at - timedelta(seconds=app.settings.reconcile_in_flight_seconds)
        if other is not app:
            await app.rails.bridge.follower.catch_up()  # So that we know each settlement's transaction.
        async with app.database.connect() as later:
            left_out = set(await later.scalars(text(_RECENT), {"at": at}))
            settlements = (await later.execute(text(_SETTLEMENTS), {"since": since})).all()
        left_out -= set(await ours.scalars(text(_RECENT), {"at": at}))
        left_out |= set(await ours.scalars(text(_OPEN)))
        left_out |= {name for each in settlements if each.is_fresh for name in each[:2] if name}
        for (asset, _), amount in (await _sum(sides, _MOVED, list(left_out))).items():
            totals[asset, ""] -= amount
        if not any(totals.values()):
            return []
        differences: Counter[tuple[str, str]] = Counter()
        references = {each.transaction: each.reference for each in settlements}
        for (asset, reference), amount in (await _unmatched(sides)).items():
            if reference not in left_out:
                differences[asset, references.get(reference, reference)] += amount
    found = [
        _finding(app, other, asset, reference, amount, at, is_settlement=reference in references.values())
        for (asset, reference), amount in differences.items()
        if amount
    ]
    return found[:_MOST_NAMED]


async def _unmatched(sides: Sequence[Side]) -> dict[tuple[str, str], int]:
    unmatched: dict[tuple[str, str], int] = {}
    for connection, owner in sides:
        async with connection.stream(text(_REFERENCES), {"owner": owner}) as result:
            async for some in result.scalars().partitions(5000):
                sums = await _sum(sides, _MOVED, list(set(some)))
                unmatched |= {about: amount for about, amount in sums.items() if amount}
    return unmatched


async def _sum(sides: Sequence[Side], sql: str, references: Sequence[str] = ()) -> Counter[tuple[str, str]]:
    """By asset and reference, over both sides."""
    sums: Counter[tuple[str, str]] = Counter()
    for connection, owner in sides:
        for asset, reference, amount in await connection.execute(
            text(sql), {"owner": owner, "references": references}
        ):
            sums[asset, reference] += int(amount)
    return sums


def _finding(
    app: Corridor,
    other: Corridor,
    asset: str,
    reference: str,
    amount: int,
    at: datetime,
    *,
    is_settlement: bool,
) -> Finding:
    transfer = app.identities.saga_id(reference)
    if is_settlement:
        cause = f"Shard {other.shard} has not booked this shard's settlement {transfer} as one."
        action = f"Run a worker, and look for the payment in `corridor treasury show --shard {other.shard}`."
    elif amount < 0:
        cause = f"Transfer {transfer} was debited here, and shard {other.shard} lacks its credit."
        action = f"If that shard was restored, put it back: `corridor transfer recredit {transfer}`."
    else:
        cause = f"Shard {other.shard} has credited transfer {transfer}, and its debit is missing here."
        action = (
            "If this shard was restored, send that transfer again with its key. If the key has been used"
            f" for another since, put the debit back: `corridor transfer recredit {transfer}`."
        )
    return Finding(
        kind=BreakKind.CLEARING_DIFFERS,
        subject=f"{reference} with {_source(other)}",
        source=_source(other),
        since=at,
        asset=asset,
        amount=abs(amount),
        fingerprint="debited" if amount < 0 else "credited",
        cause=cause,
        action=action,
    )


def _source(other: Corridor) -> str:
    return f"shard {other.shard}"
