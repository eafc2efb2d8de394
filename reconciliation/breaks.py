"""Breaks from run to run: opened once, closed when the cause is gone, or resolved by a person."""

from datetime import datetime
from typing import Any

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from ledger import Asset, format_amount
from ledger.batching import Write, query
from reconciliation.findings import PAST, STATEMENT, Findings, past_source

Json = dict[str, Any]

_COLUMNS = """
    kind, subject, source, since, asset, amount, payout, transaction, fingerprint, cause, action, last_run
"""
_FOUND = f"select {_COLUMNS} from jsonb_populate_recordset(null::reconciliation_breaks, %s)"
# A person's resolution stands for what they saw: not for a larger amount, another disagreement, or a cause
# that came back. And a correction made before this run began should have left nothing to find.
_REOPENS = """coalesce(
    b.gone_at is not null or f.amount > b.amount
    or (f.asset, f.fingerprint) is distinct from (b.asset, b.fingerprint)
    or (b.resolution -> 'corrected')::boolean
        and b.ended_at < (select started_at from reconciliation_runs where id = f.last_run),
    false
)"""
_UPDATE = f"""
    update reconciliation_breaks b set
        source = f.source, amount = f.amount, payout = f.payout, cause = f.cause, action = f.action,
        asset = f.asset, fingerprint = f.fingerprint, last_run = f.last_run, gone_at = null,
        status = case when {_REOPENS} then 'open' else status end,
        ended_at = case when not {_REOPENS} then ended_at end,
        since = case when gone_at is null then b.since else f.since end
    from ({_FOUND}) f where (b.kind, b.subject) = (f.kind, f.subject)
"""
_INSERT = f"""
    insert into reconciliation_breaks ({_COLUMNS}, first_run)
    select *, last_run from ({_FOUND}) f
    where not exists (select from reconciliation_breaks b where (b.kind, b.subject) = (f.kind, f.subject))
    order by since
"""
_CLOSE = """
    update reconciliation_breaks set gone_at = now(), ended_at = coalesce(ended_at, now()),
        status = case when status = 'open' then 'closed' else status end
    where gone_at is null and last_run <> :run and source = any(cast(:read as text[]))
"""
_RESOLVE = """
    update reconciliation_breaks b set status = 'resolved', ended_at = now(), resolution = r.resolution
    from jsonb_to_recordset(%s) r (id bigint, resolution jsonb) where b.id = r.id
"""


async def record(connection: AsyncConnection, run: int, findings: Findings) -> None:
    """A break whose source could not be read stays as it was."""
    rows = {
        (each.kind, each.subject): vars(each) | {"last_run": run, "amount": each.amount and str(each.amount)}
        for each in findings.breaks
    }
    for sql in (_UPDATE, _INSERT):
        await query(connection, sql, list(rows.values()))
    await connection.execute(text(_CLOSE), {"run": run, "read": list(findings.read)})


def resolve(number: int, **resolution: object) -> Write:
    return Write(_RESOLVE, {"id": number, "resolution": resolution})


async def open_breaks(connection: AsyncConnection, as_of: datetime | None = None) -> list[Json]:
    """Oldest first. With `as_of`, only those whose cause may go back that far, aged to then."""
    condition = f"""
        gone_at is null and status = 'open' and case
            when starts_with(source, '{PAST} ') then source = :past
            -- Nobody can tell when these began.
            when kind in ('balance_drift', 'journal_damaged') or starts_with(source, '{STATEMENT} ') then true
            else since <= coalesce(cast(:as_of as timestamptz), 'infinity')
        end
    """
    past = as_of and past_source(as_of)
    return await _where(connection, f"{condition} order by since, id", as_of=as_of, past=past)


async def breaks_after(
    connection: AsyncConnection, status: str | None, last: Json | None, count: int
) -> list[Json]:
    """Oldest first, from the one after `last`."""
    conditions = ["status = :status" if status else "true", "(since, id) > (:since, :id)" if last else "true"]
    condition = f"{' and '.join(conditions)} order by since, id limit :count"
    return await _where(connection, condition, status=status, count=count, **last or {})


async def find_break(connection: AsyncConnection, number: int) -> Json | None:
    return next(iter(await _where(connection, "id = cast(:id as bigint)", id=number)), None)


def money(asset: str | None, amount: int | None) -> Json:
    return {
        "amount": None if amount is None else format_amount(int(amount)),
        "asset": asset and Asset(asset).code,
        "issuer": asset and Asset(asset).issuer,
    }


async def _where(
    connection: AsyncConnection, condition: str, as_of: datetime | None = None, **values: object
) -> list[Json]:
    sql = f"""
        select id, kind, status, amount, asset, since,
               greatest(extract(epoch from coalesce(ended_at, :as_of, now()) - since), 0)::bigint
                   as age_seconds,
               payout, transaction, cause, replace(action, ' ID', ' ' || id) as action, subject, fingerprint,
               first_run, last_run, ended_at, resolution
        from reconciliation_breaks where {condition}
    """
    rows = await connection.execute(text(sql), values | {"as_of": as_of})
    return [dict(row) | money(row["asset"], row["amount"]) for row in rows.mappings()]
