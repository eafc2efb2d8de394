"""The second person's part, for payouts and transfers above the threshold."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from sqlalchemy import text

from corridor.app import Corridor
from corridor.errors import CorridorError, NotAllowed
from corridor.operators.audit import Decision
from corridor.operators.decisions import Action, second_person_rule
from corridor.operators.people import Role
from corridor.paging import Page, Time, Uuid, paged
from corridor.plain import Json
from corridor.screening.rules import Spending, check_parties, facts_of_many
from corridor.text import typed_id
from ledger import Asset, format_amount
from ledger.batching import write_all

_WAITING = """
    select a.id::text, created_at, spending, cause, requester, via from approvals a
    where verdict is null {after} order by created_at, a.id limit :count
"""
_AFTER = "and (created_at, a.id) > (:created_at, cast(:id as uuid))"
_FIND = "select id::text, spending, requester, verdict from approvals where id = any(cast(:ids as uuid[]))"
_DECIDE = """
    update approvals set verdict = :verdict, decided_by = :person, decided_at = now(), reason = :reason
    where id = any(array(
        select id from approvals where id = any(cast(:ids as uuid[])) order by id for no key update
    )) and verdict is null
    returning id::text, requester
"""
_AT_ONCE = 500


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
        ids = [typed_id(each, "the id of a payout or a transfer") for each in self.ids]
        causes: dict[str, str | None] = dict.fromkeys(ids, "it does not wait for an approval")
        by_shard = defaultdict(list)
        for each in causes:
            try:
                by_shard[await app.shards.of_saga(each)].append(each)
            except CorridorError as error:
                causes[each] = str(error)
        for shard, own in by_shard.items():
            for start in range(0, len(own), _AT_ONCE):
                causes |= await self._decide(shard, own[start : start + _AT_ONCE], decision)
        return {
            "resolved": [each for each, cause in causes.items() if cause is None],
            "refused": {each: cause for each, cause in causes.items() if cause},
        }

    async def _objections(self, shard: Corridor, rows: Sequence[Any], person: str | None) -> dict[str, str]:
        return {}

    async def _decide(self, shard: Corridor, ids: list[str], decision: Decision) -> dict[str, str | None]:
        """For each that has an approval: why it was refused, or None."""
        async with shard.database.connect() as connection:
            rows = (await connection.execute(text(_FIND), {"ids": ids})).all()
        causes = {
            it.id: None if it.verdict == self.verdict else f"it is already {it.verdict}"
            for it in rows
            if it.verdict
        }
        causes |= await self._objections(shard, [it for it in rows if not it.verdict], decision.person)
        wanted = [it.id for it in rows if it.id not in causes]
        causes |= dict.fromkeys(wanted, "it has just been decided by somebody else")
        values = vars(decision) | {"ids": wanted, "verdict": self.verdict}
        async with shard.engine.signalling(*wanted) as connection:
            decided = (await connection.execute(text(_DECIDE), values)).all()
            await write_all(connection, [decision.line(it.id, requester=it.requester) for it in decided])
        return causes | dict.fromkeys(it.id for it in decided)


@dataclass(frozen=True, kw_only=True)
class Approve(_Verdict):
    action = "approval.approve"
    role = Role.APPROVER
    verdict = "approved"

    async def _objections(self, shard: Corridor, rows: Sequence[Any], person: str | None) -> dict[str, str]:
        if person is None and await second_person_rule(shard):
            cause = "this takes two people, and there are no users: run `corridor user add`"
            return {row.id: cause for row in rows}
        spendings, causes = [Spending(**_typed(row.spending)) for row in rows], {}
        for row, spending, facts in zip(rows, spendings, await facts_of_many(shard, spendings), strict=True):
            try:
                if person is not None and person == row.requester:
                    raise NotAllowed("nobody approves what they, or their API key, asked for")
                if isinstance(facts, CorridorError):
                    raise facts
                check_parties(spending, facts)  # These may have changed while it waited.
            except CorridorError as error:
                causes[row.id] = str(error)
        return causes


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
