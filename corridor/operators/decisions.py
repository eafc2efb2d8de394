"""The one way in for whatever a person does: sign in, give a reason, and where money moves, find a second."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import orjson
from sqlalchemy import text
from sqlalchemy.exc import IntegrityError

import ledger
from corridor.app import Corridor
from corridor.errors import CorridorError
from corridor.operators.audit import Decision
from corridor.operators.once import once
from corridor.operators.people import Role, Somebody, sign_in
from corridor.text import one_line
from ledger.batching import Write, write_all

Json = dict[str, Any]

_PROPOSE = """
    insert into proposals (action, arguments, summary, reason, proposer)
    values (:action, :arguments, :summary, :reason, :person) returning id
"""


@dataclass(frozen=True, kw_only=True)
class Action(ABC):
    """Its fields are JSON values, since a proposal stores them. Carrying it out twice does it once."""

    action: ClassVar[str]
    role: ClassVar[Role] = Role.OPERATOR  # The least that it takes.
    alone: ClassVar[bool] = False  # It never needs a second person.

    async def shard(self, app: Corridor) -> Corridor:
        """Where it is decided, and recorded. By default `app`, or while that is down, any other."""
        return app.shards.any_from(app)

    async def needs_second_person(self, app: Corridor) -> bool:
        return not self.alone

    async def prepare(self, app: Corridor) -> Self:
        """Refuse what is wrong, and pin down what is meant, so that the approver approves exactly that."""
        return self

    @abstractmethod
    async def carry_out(self, app: Corridor, decision: Decision) -> Json: ...

    async def summary(self, app: Corridor) -> Json:
        """What the approver is shown."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.repr}


async def decide(
    app: Corridor, credentials: Somebody, action: Action, reason: str, *, key: str | None = None
) -> Json:
    """Carry the action out and return its result, or return the `proposal` that waits for a second person.

    Under a `key`, a repeat gets the first answer.
    """
    shard = await action.shard(app)
    decision = Decision(action.action, reason_of(reason), await sign_in(shard.database, credentials))
    if key is None:
        return await _decide(shard, action, decision)
    return await once(shard, key, [decision, action], lambda: _decide(shard, action, decision))


async def _decide(app: Corridor, action: Action, decision: Decision) -> Json:
    action = await action.prepare(app)
    if not (await second_person_rule(app) and await action.needs_second_person(app)):
        return {"proposal": None} | await action.carry_out(app, decision)
    if decision.person is None:
        raise CorridorError("this takes two people, and there are no users: run `corridor user add`")
    summary = await action.summary(app)
    stored = {"arguments": orjson.dumps(vars(action)).decode(), "summary": orjson.dumps(summary).decode()}
    async with app.database.begin() as connection:
        number = await connection.scalar(text(_PROPOSE), vars(decision) | stored)
        proposed = Decision("proposal.made", decision.reason, decision.person, proposal=number)
        await write_all(connection, [proposed.line(f"proposal {number}", action=action.action)])
    return {"proposal": number, "action": action.action, "summary": summary}


async def second_person_rule(app: Corridor) -> bool:
    async with app.database.connect() as connection:
        return bool(await connection.scalar(text("select second_person from installation")))


def reason_of(typed: str) -> str:
    return one_line(" ".join(typed.split()), "the reason", most=1000)


async def commit(app: Corridor, *writes: Write, entries: Sequence[ledger.Entry] = ()) -> None:
    """For an action that is no saga's business."""
    try:
        async with app.database.begin() as connection:
            await ledger.post(connection, entries)
            await write_all(connection, writes)
    except IntegrityError as error:
        raise refusal(error) from None


def refusal(error: IntegrityError) -> CorridorError:
    """The database's guards say in their first line what they refuse."""
    return CorridorError(str(error.orig).partition("\n")[0])
