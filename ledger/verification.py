"""Recompute the books from the journal, and name whatever disagrees."""

from dataclasses import dataclass

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from ledger.accounts import HELD, OWED, PLEDGED
from ledger.batching import whole_tables
from ledger.money import format_amount
from ledger.seals import broken_seals

_MOST_PER_CHECK = 100
_STROOP = format_amount(1)

_ACCOUNT = "concat_ws(':', a.kind, nullif(a.owner, '')), split_part(a.asset, ':', 1)"
_LINES = """(
    select e.id as entry_id, e.booked_at, e.simulated, e.closes, p.account_id, p.amount
    from ledger_entries e, unnest(e.accounts, e.amounts) p (account_id, amount)
)"""

# Each is one statement, so it sees one instant and can run beside live workers.
_CHECKS = {
    "unbalanced_entry": f"""
        select format('entry %s is unbalanced in %s', entry_id, a.asset)
        from {_LINES} l left join ledger_accounts a on a.id = l.account_id
        group by entry_id, a.asset having sum(amount) <> 0 or a.asset is null
    """,
    "mixed_entry": f"""
        select distinct format('entry %s mixes simulated and real money', entry_id)
        from {_LINES} l join ledger_accounts a on a.id = l.account_id
        where starts_with(a.kind, 'sim:') <> l.simulated
    """,
    "posting_differs": f"""
        select distinct format('the postings of entry %s differ from the entry', entry_id)
        from {_LINES} l full join ledger_postings p using (entry_id, account_id, booked_at)
        where l.amount is distinct from p.amount
    """,
    "running_balance_differs": f"""
        select format('the running balance of %s in %s is wrong from entry %s', {_ACCOUNT}, min(entry_id))
        from (
            select *, sum(amount) over (partition by account_id order by booked_at, entry_id) as recomputed
            from ledger_postings
        ) p join ledger_accounts a on a.id = p.account_id
        where p.balance <> p.recomputed group by a.id
    """,
    "balance_differs": f"""
        select format('the balance of %s in %s is %s away from its postings',
                      {_ACCOUNT}, (a.balance - coalesce(p.total, 0)) * {_STROOP})
        from ledger_accounts a
        left join (select account_id as id, sum(amount) as total from ledger_postings group by 1) p using (id)
        where a.balance <> coalesce(p.total, 0)
    """,
    "overdrawn": f"""
        select format('%s in %s is overdrawn', {_ACCOUNT})
        from ledger_accounts a where kind in ('available', 'hold') and balance > 0
    """,
    "hold_differs": f"""
        select format('entry %s does not take exactly what its hold held', l.entry_id)
        from {_LINES} l
        join ledger_accounts a on a.id = l.account_id and a.kind = 'hold' and l.amount > 0
        left join ledger_entries opening on opening.key = l.closes
        where opening.amounts[array_position(opening.accounts, l.account_id)] is distinct from -l.amount
    """,
    "not_covered": f"""
        select format(
            'what customers are owed in %s exceeds its cover by %s', asset, -sum(balance) * {_STROOP}
        )
        from ledger_accounts where kind = any('{{{",".join((*HELD, *PLEDGED, *OWED))}}}')
        group by asset having sum(balance) < 0
    """,
}


@dataclass(frozen=True)
class Finding:
    kind: str
    detail: str


async def verify(
    connection: AsyncConnection, *, only: str | None = None, seal: str | None = None
) -> list[Finding]:
    """No findings means that the sealed entries are unchanged, that every balance follows from the entries,
    and that customers are covered. `seal` is the hash of one that the chain must still hold.
    """
    findings: list[Finding] = []
    if only in (None, "seal_broken"):
        faults = await broken_seals(connection, seal, most=_MOST_PER_CHECK)
        findings += [Finding("seal_broken", each) for each in faults]
    async with whole_tables(connection):
        for kind, sql in _CHECKS.items():
            if only not in (None, kind):
                continue
            # Planned whole. Given the limit, PostgreSQL bets on finding faults early, and there are none.
            first = f"with found as materialized ({sql}) select * from found limit {_MOST_PER_CHECK}"
            details = await connection.scalars(text(first))
            findings += [Finding(kind, detail) for detail in details]
    return findings
