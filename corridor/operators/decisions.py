"""The one way in for whatever a person does: sign in, give a reason, and where money moves, find a second."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import ClassVar, Self

import orjson
from sqlalchemy import text
from sqlalchemy.exc import IntegrityError

import ledger
from corridor.app import Corridor
from corridor.company_rows import MERGES, level_copies, time_of_change
from corridor.errors import CorridorError
from corridor.operators.audit import Decision
from corridor.operators.copies import spread_users
from corridor.operators.once import once
from corridor.operators.people import Role, Somebody, sign_in, via_of
from corridor.operators.previews import Preview
from corridor.plain import Json
from corridor.shards import ShardDown
from corridor.text import one_line
from ledger.batching import Write, write_all

_PROPOSE = """
    insert into proposals (action, arguments, summary, shown, reason, proposer)
    values (:action, :arguments, :summary, :shown, :reason, :person) returning id
"""


@dataclass(frozen=True, kw_only=True)
class Action(ABC):
    """Its fields are JSON values, since a proposal stores them. Carrying it out twice does it once."""

    action: ClassVar[str]
    role: ClassVar[Role] = Role.OPERATOR  # The least that it takes.
    proposer_role: ClassVar[Role | None] = None  # If less will do for proposing it.
    alone: ClassVar[bool] = False  # It never needs a second person.

    async def shard(self, app: Corridor) -> Corridor:
        """Where it is decided, and recorded. By default `app`, or while that is down, any other."""
        return app.shards.any_from(app)

    async def needs_second_person(self, app: Corridor) -> bool:
        return not self.alone

    async def prepare(self, app: Corridor) -> Self:
        """Refuse what is wrong, and pin down what is meant, so that the approver approves exactly that."""
        return self

    async def preview(self, app: Corridor) -> list[Preview]:
        """What it would book if it were carried out now, once prepared. This changes nothing."""
        return []

    @abstractmethod
    async def carry_out(self, app: Corridor, decision: Decision) -> Json: ...

    async def summary(self, app: Corridor) -> Json:
        """What the approver is shown."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.repr}


async def decide(
    app: Corridor,
    credentials: Somebody,
    action: Action,
    reason: str,
    *,
    key: str | None = None,
    shown: Sequence[str] | None = None,
) -> Json:
    """Carry the action out and return its result, or return the `proposal` that waits for a second person.

    Under a `key`, a repeat gets the first answer. With the fingerprints of what `preview` has `shown`,
    nothing else is booked.
    """
    await spread_users(app)  # This also finds out which shards are down.
    shard, reason = await action.shard(app), reason_of(reason)
    person = await sign_in(shard.database, credentials, await role_for(shard, action))
    decision = Decision(action.action, reason, person, via=via_of(credentials), shown=shown)
    if key is None:
        return await _decide(shard, action, decision)
    return await once(shard, key, [decision, action], lambda: _decide(shard, action, decision))


async def preview(app: Corridor, action: Action) -> Json:
    """What `decide` would do: what it would book, and whether it would only propose that."""
    shard = await action.shard(app)
    action = await action.prepare(shard)
    return {
        "takes_two": await takes_two(shard, action),
        "previews": [each.shown() for each in await action.preview(shard)],
    }


async def _decide(app: Corridor, action: Action, decision: Decision) -> Json:
    action = await action.prepare(app)
    if not await takes_two(app, action):
        return {"proposal": None} | await action.carry_out(app, decision)
    if decision.person is None:
        raise CorridorError("this takes two people, and there are no users: run `corridor user add`")
    summary = await action.summary(app)
    documents = {"arguments": vars(action), "summary": summary, "shown": decision.shown}
    stored = {name: orjson.dumps(each).decode() for name, each in documents.items()}
    async with app.database.begin() as connection:
        number = await connection.scalar(text(_PROPOSE), vars(decision) | stored)
        proposed = replace(decision, action="proposal.made", proposal=number)
        await write_all(connection, [proposed.line(f"proposal {number}", action=action.action)])
    return {"proposal": number, "action": action.action, "summary": summary}


async def role_for(app: Corridor, action: Action) -> Role:
    """The least that it takes to ask for it here."""
    return action.proposer_role if action.proposer_role and await takes_two(app, action) else action.role


async def takes_two(app: Corridor, action: Action) -> bool:
    return await second_person_rule(app) and await action.needs_second_person(app)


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


async def commit_everywhere(app: Corridor, change: Write, line: Write) -> None:
    """For what every shard keeps a copy of. It is recorded once, where it was decided."""
    await commit(app, change, line)
    if missed := await level_copies(app):
        raise ShardDown(*missed, then=": it is done on the others, which will pass it on when that is back")


async def replace_everywhere(app: Corridor, table: str, row: Json, line: Write) -> None:
    """For a table in which the row with the later `changed_at` wins."""
    await level_copies(app, table)
    async with app.database.connect() as connection:
        now = await time_of_change(connection, table)
    await commit_everywhere(app, Write(MERGES[table], row | {"changed_at": now}), line)


def refusal(error: IntegrityError) -> CorridorError:
    """The database's guards say in their first line what they refuse."""
    return CorridorError(str(error.orig).partition("\n")[0])
