"""The second person's part, for payouts and transfers above the threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from sqlalchemy import text

from corridor.app import Corridor
from corridor.errors import Conflict, CorridorError, NotAllowed, NotFound
from corridor.operators.audit import Decision
from corridor.operators.decisions import Action, second_person_rule
from corridor.operators.people import Role
from corridor.paging import Page, Time, Uuid, paged
from corridor.plain import Json
from corridor.screening.rules import Spending, check_parties, facts_of
from corridor.text import typed_id
from ledger import Asset, format_amount
from ledger.batching import write_all

_WAITING = """
    select a.id::text, created_at, spending, cause, requester, via from approvals a
    where verdict is null {after} order by created_at, a.id limit :count
"""
_AFTER = "and (created_at, a.id) > (:created_at, cast(:id as uuid))"
_FIND = "select spending, requester, verdict from approvals where id = cast(:id as uuid)"
_DECIDE = """
    update approvals set verdict = :verdict, decided_by = :person, decided_at = now(), reason = :reason
    where id = cast(:id as uuid) and verdict is null
"""


async def list_waiting(app: Corridor, *, limit: int = 100, cursor: str | None = None) -> Page:
    """Oldest first."""

    async def read(shard: Corridor, last: Json | None, count: int) -> list[Json]:
        sql = text(_WAITING.format(after=_AFTER if last else ""))
        async with shard.database.connect() as connection:
            rows = (await connection.execute(sql, (last or {}) | {"count": count})).mappings()
        return [_describe(**each) for each in rows]

    key = {"created_at": Time, "id": Uuid}
    return await paged(app, read, key=key, limit=limit, cursor=cursor, descending=False)


@dataclass(frozen=True, kw_only=True)
class _Verdict(Action):
    """The result lists the ids that were `resolved`, and gives the cause for each that was `refused`."""

    alone = True  # Whoever asked was the first person.
    verdict: ClassVar[str]
    ids: Sequence[str]

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        resolved, refused = [], {}
        for each in dict.fromkeys([typed_id(each, "the id of a payout or a transfer") for each in self.ids]):
            try:
                await self._decide(await app.shards.of_saga(each), each, decision)
                resolved.append(each)
            except CorridorError as error:
                refused[each] = str(error)
        return {"resolved": resolved, "refused": refused}

    async def _check(
        self, shard: Corridor, spending: Spending, requester: str | None, person: str | None
    ) -> None:
        pass

    async def _decide(self, shard: Corridor, saga_id: str, decision: Decision) -> None:
        async with shard.database.connect() as connection:
            found = (await connection.execute(text(_FIND), {"id": saga_id})).one_or_none()
        if found is None:
            raise NotFound("it does not wait for an approval")
        if found.verdict is None:
            await self._check(shard, Spending(**_typed(found.spending)), found.requester, decision.person)
            values = {
                "id": saga_id,
                "verdict": self.verdict,
                "person": decision.person,
                "reason": decision.reason,
            }
            async with shard.engine.signalling(saga_id) as connection:
                if not (await connection.execute(text(_DECIDE), values)).rowcount:
                    raise Conflict("it has just been decided by somebody else")
                await write_all(connection, [decision.line(saga_id, requester=found.requester)])
        elif found.verdict != self.verdict:
            raise Conflict(f"it is already {found.verdict}")


@dataclass(frozen=True, kw_only=True)
class Approve(_Verdict):
    action = "approval.approve"
    role = Role.APPROVER
    verdict = "approved"

    async def _check(
        self, shard: Corridor, spending: Spending, requester: str | None, person: str | None
    ) -> None:
        if person is None and await second_person_rule(shard):
            raise NotAllowed("this takes two people, and there are no users: run `corridor user add`")
        if person is not None and person == requester:
            raise NotAllowed("nobody approves what they, or their API key, asked for")
        check_parties(spending, await facts_of(shard, spending))  # These may have changed while it waited.


@dataclass(frozen=True, kw_only=True)
class Reject(_Verdict):
    action = "approval.reject"
    verdict = "rejected"


def _typed(spending: Json) -> Json:
    return spending | {"asset": Asset(spending["asset"])}


def _describe(spending: Json, **approval: object) -> Json:
    about = {name: spending[name] for name in ("kind", "customer", "route")}
    return (
        approval
        | about
        | {"asset": Asset(spending["asset"]).code, "amount": format_amount(spending["amount"])}
    )
