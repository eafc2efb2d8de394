"""A saga as a person reads it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from corridor.saga.states import Status, StepStatus

_VIEWS = """
    select s.id::text, s.kind, s.status, s.plan, s.input, s.error, s.waiting_for,
           s.created_at, s.updated_at, (
        select json_object_agg(t.name, json_build_array(t.status, t.state, t.result, t.error -> 'message'))
        from saga_steps t where t.saga_id = s.id
    ) as steps
    from sagas s where s.id = any(cast(:ids as uuid[]))
"""


@dataclass(frozen=True)
class StepView:
    name: str
    status: StepStatus
    state: dict[str, Any]
    result: Any = None
    error: str | None = None


@dataclass(frozen=True)
class SagaView:
    id: str
    kind: str
    status: Status
    input: Any
    error: dict[str, str] | None  # The original error: its `type`, `message` and `step`.
    waiting_for: str | None
    created_at: datetime
    updated_at: datetime
    steps: list[StepView]

    def state_of(self, step: str) -> dict[str, Any]:
        return next((each.state for each in self.steps if each.name == step), {})


async def view_sagas(connection: AsyncConnection, ids: Sequence[str]) -> dict[str, SagaView]:
    views = {}
    for row in await connection.execute(text(_VIEWS), {"ids": list(ids)}):
        journal = row.steps or {}
        steps = []
        for name in row.plan:
            if name in journal:
                steps.append(StepView(name, StepStatus(journal[name][0]), *journal[name][1:]))
            elif not any(step.status is StepStatus.FAILED for step in steps):
                steps.append(StepView(name, StepStatus.PENDING, {}))
        views[row.id] = SagaView(
            row.id,
            row.kind,
            Status(row.status),
            row.input,
            row.error,
            row.waiting_for,
            row.created_at,
            row.updated_at,
            steps,
        )
    return views
