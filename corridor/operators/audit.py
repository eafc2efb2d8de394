"""The audit log: who decided what, and why. A line commits together with what it records."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from ledger.batching import Write

_APPEND = """
    insert into audit_log (action, subject, person, approver, proposal, reason, details)
    select action, subject, person, approver, proposal, reason, details
    from jsonb_populate_recordset(null::audit_log, %s)
"""


@dataclass(frozen=True)
class Decision:
    action: str
    reason: str
    person: str | None
    approver: str | None = None
    proposal: int | None = None

    def line(self, subject: str, **details: object) -> Write:
        return Write(_APPEND, vars(self) | {"subject": subject, "details": details})


async def audit_log(
    connection: AsyncConnection, *, subject: str | None = None, limit: int = 100
) -> list[dict[str, Any]]:
    """Newest first."""
    where = "" if subject is None else "where subject = :subject"
    sql = text(f"select * from audit_log {where} order by id desc limit :limit")
    rows = await connection.execute(sql, {"subject": subject, "limit": limit})
    return [dict(each) for each in rows.mappings()]
