"""The audit log: who decided what, and why. A line commits together with what it records."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from corridor.errors import Conflict
from corridor.operators.previews import CHANGED, Preview
from corridor.paging import Number, Page, Time, paged
from corridor.plain import Json
from corridor.text import one_line
from ledger.batching import Write

if TYPE_CHECKING:
    from corridor.app import Corridor


_APPEND = """
    insert into audit_log (action, subject, person, approver, via, proposal, reason, details)
    select action, subject, person, approver, via, proposal, reason, details
    from jsonb_populate_recordset(null::audit_log, %s)
"""


@dataclass(frozen=True)
class Decision:
    action: str
    reason: str
    person: str | None
    approver: str | None = None
    proposal: int | None = None
    via: str | None = None
    shown: Sequence[str] | None = None  # The fingerprints of the previews that were confirmed.

    def line(self, subject: str, **details: object) -> Write:
        return Write(_APPEND, vars(self) | {"shown": None, "subject": subject, "details": details})

    def require_as_shown(self, booking: Preview) -> None:
        if self.shown is not None and booking.fingerprint not in self.shown:
            raise Conflict(CHANGED)


async def audit_log(
    connection: AsyncConnection, *, subject: str | None = None, limit: int = 100, before: Json | None = None
) -> list[Json]:
    """One shard's, newest first."""
    about = "true" if subject is None else "subject = :subject"
    earlier = "(at, id) < (:at, :id)" if before else "true"
    sql = text(f"select * from audit_log where {about} and {earlier} order by at desc, id desc limit :limit")
    rows = await connection.execute(sql, {"subject": subject, "limit": limit} | (before or {}))
    return [dict(each) for each in rows.mappings()]


async def audit_page(
    app: "Corridor", *, subject: str | None = None, limit: int = 100, cursor: str | None = None
) -> Page:
    """The whole company's, newest first."""
    about = one_line(subject, "the subject", most=200) if subject else None

    async def read(shard: "Corridor", last: Json | None, count: int) -> list[Json]:
        async with shard.database.connect() as connection:
            return await audit_log(connection, subject=about, limit=count, before=last)

    return await paged(app, read, key={"at": Time, "id": Number}, limit=limit, cursor=cursor)
