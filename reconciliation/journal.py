"""The books' lines: every posting to an account that is on Stellar, whatever kind of entry made it."""

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

import ledger
from ledger import Account
from reconciliation.lines import COMPANY

LAST_ENTRY = 2**63 - 1

# After a test network is reset the books are opened anew, and what came before is on no network.
_OPENING = """
    select reference, max(id) as last_entry from ledger_entries where key > 'opening:' and key < 'opening;'
    group by reference order by 2 desc limit 1
"""
_START_OVER = (
    "truncate reconciliation_lines, reconciliation_accounts, reconciliation_progress",
    "insert into reconciliation_progress (opening, entry) values (:reference, :last_entry)",
)
_REWIND = (
    "delete from reconciliation_lines where booked_at is not null",
    "update reconciliation_progress set entry = :last_entry, line = 0",
)
# An entry names its transaction through the movement that made it, or else by its reference.
_COPY = f"""
    insert into reconciliation_lines (
        transaction, position, name, type, account, asset, amount, at, booked_at, reference,
        tag, party, memo, customer
    )
    select coalesce(
               m.transaction,
               case when e.key ~ '^(payment|fee|line):' then e.reference end,
               'entry ' || e.id
           ), e.id, e.key, e.kind, a.kind, a.asset, p.amount, e.happened_at, e.booked_at, m.reference,
           paying.tag, paying.destination, paying.memo,
           case when m.key is null and p.amount > 0 then (
               select case when kind = 'available' then owner else '{COMPANY}' end
               from ledger_accounts where id = any(e.accounts) and (
                   kind = 'available'
                   or kind not in ('treasury', 'escrow', 'channels', 'suspense') and e.key ~ '^payment:[^:]+$'
               ) order by kind = 'available' limit 1
           ) end
    from ledger_entries e
    cross join unnest(e.accounts, e.amounts) p (account_id, amount)
    join ledger_accounts a on a.id = p.account_id and a.kind in ('treasury', 'escrow', 'channels')
    left join lateral (
        select * from movements where key = case
            when e.kind = 'outside.reversed' then regexp_replace(e.key, '.reversed$', '') else e.key
        end and reference = e.reference limit 1
    ) m on true
    left join lateral (select m.* where m.key = e.key and p.amount < 0) paying on true
    where e.id > :after and e.id <= :through and e.accounts && array(
        select id from ledger_accounts where owner = '' and kind in ('treasury', 'escrow', 'channels')
    )
"""


async def prepare(connection: AsyncConnection, *, full: bool) -> None:
    """Drop lines that are of another network, and for a full run the copy of the journal."""
    opening = (await connection.execute(text(_OPENING))).mappings().one_or_none()
    values = dict(opening or {"reference": "", "last_entry": 0})
    known = await connection.scalar(text("select opening from reconciliation_progress"))
    for sql in _START_OVER if known != values["reference"] else _REWIND if full else ():
        await connection.execute(text(sql), values)


async def opening_balances(connection: AsyncConnection) -> dict[Account, int]:
    reference = await connection.scalar(text("select opening from reconciliation_progress"))
    entries = await ledger.entries_for(connection, reference)
    return {
        account: amount for each in entries if each.kind == "opening" for account, amount in each.postings
    }


async def copy(connection: AsyncConnection, after: int, through: int) -> None:
    await connection.execute(text(_COPY), {"after": after, "through": through})
