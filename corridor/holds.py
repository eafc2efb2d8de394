"""The holds that are open, now or at a past time, each with the saga that it is for."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

OPEN_SAGAS = """
    select id from sagas where wake_at is not null
    union all select id from sagas where status in ('manual_review', 'stuck')
"""
# An entry's key begins with its saga's id.
_NOW = f"""
    select e.key, e.reference, a.owner, a.asset, -p.amount as amount
    from ({OPEN_SAGAS}) s
    join ledger_entries e on e.key > s.id || ':' and e.key < s.id || ';'
    cross join unnest(e.accounts, e.amounts) p (account_id, amount)
    join ledger_accounts a on a.id = p.account_id and a.kind = 'hold' and p.amount < 0
    where not exists (select from ledger_entries where closes = e.key)
"""
_THEN = """
    select e.key, e.reference, a.owner, a.asset, -p.amount as amount
    from ledger_accounts a
    join ledger_postings p on p.account_id = a.id and p.amount < 0 and p.booked_at <= :at
    join ledger_entries e on e.id = p.entry_id
    where a.kind = 'hold'
      and not exists (select from ledger_entries where closes = e.key and booked_at <= :at)
"""
# By the funding and not by the order, which a later failover would change for a period that is closed.
_WITH_PAYOUTS = """
    select left(held.key, 36), owner, asset, amount, p.id is not null, (
        select coalesce(nullif(a.owner, ''), split_part(p.external_order, '/', 1))
        from ledger_entries e join ledger_accounts a on a.id = any(e.accounts)
        where e.reference = held.reference and a.kind in ('anchor', 'sim:anchor')
          and e.booked_at <= coalesce(cast(:at as timestamptz), 'infinity') limit 1
    )
    from ({held}) held left join payouts p on p.id = substring(held.key from '^[0-9a-f-]{{36}}(?=:)')::uuid
"""


class Hold(NamedTuple):
    saga: str
    customer: str
    asset: str
    amount: int
    is_payout: bool
    anchor: str | None  # None until it is funded.


async def open_holds(connection: AsyncConnection, at: datetime | None = None) -> list[Hold]:
    """Without a time, only those of sagas that have not ended. There should be no others."""
    sql = _WITH_PAYOUTS.format(held=_THEN if at else _NOW)
    return [Hold(*row) for row in await connection.execute(text(sql), {"at": at})]
