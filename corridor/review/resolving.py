"""Deciding about one saga that waits for a person, or about thousands."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from typing import Self

from sqlalchemy.exc import IntegrityError

from bridge import BridgeError, NotYet
from corridor.app import Corridor
from corridor.errors import CorridorError
from corridor.operators.audit import Decision
from corridor.operators.decisions import Action, Json, refusal
from corridor.payouts import resolutions, returns, terms
from corridor.review.queue import cases_of
from corridor.saga import NotUnderReview, Ruling, StepContext, Verdict
from corridor.saga.states import FOR_A_PERSON
from corridor.text import one_line
from ledger import Asset, LedgerError, format_amount

_AT_ONCE = 500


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

    async def needs_second_person(self, app: Corridor) -> bool:
        return self.resolution != Resolution.WAIT

    async def prepare(self, app: Corridor) -> Self:
        if self.resolution not in list(Resolution):
            raise CorridorError(f"the resolution must be one of {', '.join(Resolution)}")
        async with app.database.connect() as connection:
            cases = await cases_of(connection, self.ids)
        if not cases:
            raise CorridorError("nothing that waits for a person matches")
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

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        causes: dict[str, str | None] = {}
        waiting = iter(self.ids)

        async def resolve_some() -> None:
            for saga_id in waiting:
                causes[saga_id] = await self._resolve(app, saga_id, decision)

        async with asyncio.TaskGroup() as tasks:
            for _ in range(min(_AT_ONCE, len(self.ids))):
                tasks.create_task(resolve_some())
        return {
            "resolved": [each for each in self.ids if causes[each] is None],
            "refused": {each: causes[each] for each in self.ids if causes[each]},
        }

    async def _resolve(self, app: Corridor, saga_id: str, decision: Decision) -> str | None:
        async def decide(step: StepContext[Corridor]) -> Ruling:
            ruling = await self._ruling(step)
            step.write(decision.line(saga_id, resolution=self.resolution, step=step.name, cause=step.failure))
            return ruling

        try:
            await app.engine.rule(saga_id, datetime.fromisoformat(self.since[saga_id]), decide)
        except NotYet as error:
            return f"it must wait for {error}"
        except (CorridorError, NotUnderReview, LedgerError, BridgeError) as error:
            return str(error)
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
