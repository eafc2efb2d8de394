"""Deciding about one saga that waits for a person, or about thousands."""

import asyncio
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
from corridor.payouts import resolutions
from corridor.payouts.terms import PARTNER
from corridor.saga import NotUnderReview, Ruling, StepContext, Verdict, view_sagas
from corridor.saga.states import FOR_A_PERSON
from corridor.text import typed_id
from ledger import LedgerError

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
    since: dict[str, str] = field(default_factory=dict, repr=False)  # When each came to wait, as it was seen.

    async def needs_second_person(self, app: Corridor) -> bool:
        return self.resolution != Resolution.WAIT

    async def prepare(self, app: Corridor) -> Self:
        if self.resolution not in list(Resolution):
            raise CorridorError(f"the resolution must be one of {', '.join(Resolution)}")
        ids = list(
            dict.fromkeys(typed_id(each, "the id of a payout or a treasury move") for each in self.ids)
        )
        if not ids:
            raise CorridorError("nothing that waits for a person matches")
        if self.refunds and (len(ids) > 1 or self.resolution != Resolution.REFUNDED):
            raise CorridorError("a refund can be named only to resolve one payout as refunded")
        async with app.database.connect() as connection:
            sagas = await view_sagas(connection, ids)
        if unknown := [each for each in ids if each not in sagas]:
            raise CorridorError(f"there is no payout or treasury move {unknown[0]}")
        if len(ids) == 1 and (status := sagas[ids[0]].status) not in FOR_A_PERSON:
            raise CorridorError(f"{ids[0]} does not wait for a person: it is {status}")
        return replace(self, ids=ids, since={each: sagas[each].updated_at.isoformat() for each in ids})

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
        match self.resolution, step.name == PARTNER:
            case Resolution.DELIVERED, True:
                return await resolutions.delivered(step)
            case Resolution.REFUNDED, True:
                return await resolutions.refunded(step, self.refunds)
            case Resolution.WRITE_OFF, True:
                return await resolutions.written_off(step)
            case Resolution.WAIT, True:
                return await resolutions.keep_waiting(step)
            case Resolution.UNWIND, True:
                return resolutions.unwound(step)
            case ((Resolution.WAIT | Resolution.RETRY), _):
                return Ruling(Verdict.RESUME)
            case Resolution.UNWIND, _:
                return Ruling(Verdict.STOP)
        raise CorridorError("no anchor has its money: it can only wait or be unwound")
