"""Deciding about one saga that waits for a person, or about thousands."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from typing import Self

from sqlalchemy import text
from sqlalchemy.exc import IntegrityError

from bridge import BridgeError, NotYet
from corridor.app import Corridor
from corridor.errors import CorridorError
from corridor.operators.audit import Decision
from corridor.operators.decisions import Action, decide, refusal
from corridor.operators.people import Somebody
from corridor.operators.previews import Preview
from corridor.operators.rehearsal import rehearse
from corridor.payouts import resolutions, returns, terms
from corridor.plain import Json
from corridor.review.queue import Filter, cases_of, waiting_ids
from corridor.saga import NotUnderReview, Ruling, SagaView, StepContext, Verdict
from corridor.saga.states import FOR_A_PERSON
from corridor.shards import ShardDown
from corridor.text import one_line, typed_id
from ledger import Asset, LedgerError, format_amount
from reconciliation.concurrency import each_of

_AT_ONCE = 500
_MOST_PREVIEWED = 100
_REFUSALS = (CorridorError, NotUnderReview, LedgerError, BridgeError, NotYet)
_NONE_MATCH = "nothing that waits for a person matches"
_NOT_HERE = """
    select wanted::text from unnest(cast(:ids as uuid[])) wanted
    where not exists (select from sagas where id = wanted) limit 1
"""


class Resolution(StrEnum):
    DELIVERED = "delivered"
    REFUNDED = "refunded"
    WRITE_OFF = "write_off"
    WAIT = "wait"
    RETRY = "retry"
    UNWIND = "unwind"


@dataclass(frozen=True, kw_only=True)
class Resolve(Action):
    """The result lists the ids that were `resolved`, and gives the cause for each that was `refused`."""

    action = "review.resolve"
    resolution: str
    ids: Sequence[str]
    refunds: Sequence[str] = ()  # Payments or transactions, for a refund that does not name its payout.
    unheard: bool = False  # Bear a loss although the anchor cannot be asked whether it delivered.
    since: dict[str, str] = field(default_factory=dict, repr=False)  # When each came to wait, as it was seen.

    async def shard(self, app: Corridor) -> Corridor:
        ids = [typed_id(each, "the id of a payout or a treasury move") for each in self.ids]
        if not ids or len(app.shards.all) == 1:
            return await super().shard(app)
        shard = await app.shards.of_saga(ids[0])
        async with shard.database.connect() as connection:
            stray = await connection.scalar(text(_NOT_HERE), {"ids": ids})
        if stray and await app.shards.having("select true from sagas where id = cast(:id as uuid)", id=stray):
            raise CorridorError(
                f"{ids[0]} and {stray} are on different shards: decide about each shard's on their own,"
                " or use --all with filters"
            )
        return shard

    async def needs_second_person(self, app: Corridor) -> bool:
        return self.resolution != Resolution.WAIT

    async def prepare(self, app: Corridor) -> Self:
        if self.resolution not in list(Resolution):
            raise CorridorError(f"the resolution must be one of {', '.join(Resolution)}")
        async with app.database.connect() as connection:
            cases = await cases_of(connection, self.ids)
        if not cases:
            raise CorridorError(_NONE_MATCH)
        if self.refunds and (
            len(cases) > 1 or self.resolution not in (Resolution.REFUNDED, Resolution.DELIVERED)
        ):
            raise CorridorError("a refund can be named only to resolve one payout, as refunded or delivered")
        if len(cases) == 1 and cases[0].status not in FOR_A_PERSON:
            raise CorridorError(f"{cases[0].id} does not wait for a person: it is {cases[0].status}")
        since = {each.id: each.updated_at.isoformat() for each in cases}
        refunds = [one_line(each, "a refund", most=100) for each in self.refunds]
        return replace(self, ids=list(since), since=since, refunds=refunds)

    async def summary(self, app: Corridor) -> Json:
        totals: Counter[str] = Counter()
        async with app.database.connect() as connection:
            for each in await cases_of(connection, self.ids):
                totals[Asset(each.input["asset"]).code] += each.input["amount"]
        total = {code: format_amount(amount) for code, amount in totals.items()}
        return {"count": len(self.ids), "total": total} | await super().summary(app)

    async def preview(self, app: Corridor) -> list[Preview]:
        """Of the first hundred, so a confirmation is bound to the entries of those."""
        async with app.database.connect() as connection:
            cases = await cases_of(connection, self.ids[:_MOST_PREVIEWED])
        return await asyncio.gather(*(self._preview(app, each) for each in cases))

    async def _preview(self, app: Corridor, saga: SagaView) -> Preview:
        since = saga.updated_at.isoformat()
        if saga.status not in FOR_A_PERSON or since != self.since.get(saga.id):
            return Preview(saga.id, refusal="it no longer waits for this decision")
        try:
            return replace(await rehearse(app, saga, self._ruling), seen=since)
        except _REFUSALS as error:
            return Preview(saga.id, refusal=_cause(error))

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        causes: dict[str, str | None] = {}
        previewed, unbound = set(self.ids[:_MOST_PREVIEWED]), replace(decision, shown=None)

        async def resolve(saga_id: str) -> None:
            causes[saga_id] = await self._resolve(app, saga_id, decision if saga_id in previewed else unbound)

        await each_of(self.ids, resolve, at_once=min(_AT_ONCE, len(self.ids)))
        return {
            "resolved": [each for each in self.ids if causes[each] is None],
            "refused": {each: causes[each] for each in self.ids if causes[each]},
        }

    async def _resolve(self, app: Corridor, saga_id: str, decision: Decision) -> str | None:
        async def rule(step: StepContext[Corridor]) -> Ruling:
            ruling = await self._ruling(step)
            decision.require_as_shown(Preview(saga_id, step.entries, seen=self.since[saga_id]))
            step.write(decision.line(saga_id, resolution=self.resolution, step=step.name, cause=step.failure))
            return ruling

        try:
            await app.engine.rule(saga_id, datetime.fromisoformat(self.since[saga_id]), rule)
        except _REFUSALS as error:
            return _cause(error)
        except IntegrityError as error:
            return str(refusal(error))
        return None

    async def _ruling(self, step: StepContext[Corridor]) -> Ruling:
        if step.undoing != (self.resolution == Resolution.RETRY):
            raise CorridorError(
                "it is being undone, so it can only be retried" if step.undoing else "it has no undo to retry"
            )
        match self.resolution, step.name:
            case Resolution.DELIVERED, (terms.PARTNER | returns.REVIEW):
                return await resolutions.delivered(step, self.refunds)
            case Resolution.REFUNDED, (terms.PARTNER | returns.REVIEW):
                return await resolutions.refunded(step, self.refunds, unheard=self.unheard)
            case Resolution.WRITE_OFF, (terms.PARTNER | returns.REVIEW):
                return await resolutions.written_off(step, unheard=self.unheard)
            case _, returns.REVIEW:
                raise CorridorError(
                    "a return is watched until it is resolved as refunded, written off or delivered"
                )
            case Resolution.WAIT, terms.PARTNER:
                return await resolutions.keep_waiting(step)
            case Resolution.UNWIND, terms.PARTNER:
                return resolutions.unwound(step)
            case ((Resolution.WAIT | Resolution.RETRY), _):
                return Ruling(Verdict.RESUME)
            case Resolution.UNWIND, _ if "payout" not in step.input:
                return Ruling(Verdict.STOP)
        raise CorridorError("that does not suit where its money is: `corridor review show` lists what does")


async def resolve_matching(
    app: Corridor, who: Somebody, action: Resolve, wanted: Filter, reason: str
) -> AsyncIterator[Json]:
    """The result on each shard where some match. One that is down is named after the others are done."""
    found = await waiting_ids(app, wanted)
    for ids in filter(None, found.by_shard.values()):
        yield await decide(app, who, replace(action, ids=ids), reason)
    if found.unreachable:
        raise ShardDown(*found.unreachable, then=", so what waits there is left: do it again later")
    if not any(found.by_shard.values()):
        raise CorridorError(_NONE_MATCH)


def _cause(error: Exception) -> str:
    return f"it must wait for {error}" if isinstance(error, NotYet) else str(error)
