"""All that has happened to a payout, a transfer or a treasury move, in one order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import text

from bridge.history import envelopes_for
from corridor.app import Corridor
from corridor.console.words import label
from corridor.database.connection import snapshot
from corridor.operators.audit import audit_log
from corridor.payouts.watching import evidence_of
from corridor.plain import Json
from corridor.webhooks.views import deliveries_about

_STEPS = """
    select name, status, started_at, updated_at, error ->> 'message' as error, result ->> 'status' as word,
           (state -> 'funded_at')::float8 as funded_at,
           state -> 'refusals' as refusals
    from saga_steps where saga_id = any(cast(:ids as uuid[]))
"""
_STEP_ENDS = {
    "completed": ("done", "good"),
    "failed": ("failed", "bad"),
    "manual_review": ("waits for a person", "warn"),
    "compensated": ("undone", "quiet"),
}


@dataclass(frozen=True)
class Moment:
    at: datetime
    kind: str  # `step`, `undo`, `entry`, `stellar`, `anchor`, `webhook` or `person`.
    title: str
    tone: str = "quiet"
    detail: str | None = None
    simulated: bool = False
    record: Json | None = None  # The entry, transaction, event or audit line itself.


@dataclass(frozen=True)
class History:
    moments: list[Moment]
    signed: bool


async def history_of(app: Corridor, subject: Json) -> History:
    """`subject` has an `id`, a `reference`, and its `entries` and `transactions`."""
    shard, its_return = await app.shards.of_saga(subject["id"]), subject.get("return")
    ids = [subject["id"], *([its_return["id"]] if its_return else [])]
    async with snapshot(shard.database) as connection:
        steps = (await connection.execute(text(_STEPS), {"ids": ids})).all()
        learned = await evidence_of(connection, subject["id"])
        lines = [line for each in ids for line in await audit_log(connection, subject=each)]
        signed = any(each["pays"] for each in await envelopes_for(connection, subject["reference"]))
    anchor = subject.get("anchor") or "The anchor"
    moments = [
        *_of_the_books(subject["entries"], subject["transactions"]),
        *(each for step in steps for each in _of_step(step, anchor)),
        *(_learned(each, anchor) for each in learned),
        *(
            Moment(each["at"], "person", _decided(each), "busy", each["reason"], record=each)
            for each in lines
        ),
        *(
            Moment(each["created_at"], "webhook", each["type"], record=each)
            for each in await deliveries_about(shard, subject["id"])
        ),
    ]
    moments.sort(key=lambda each: each.at)
    return History(moments, signed)


def _of_the_books(entries: Sequence[Json], transactions: Sequence[Json]) -> Iterator[Moment]:
    """A transaction stands just before the entry that booked it."""
    left = list(transactions)
    for entry in entries:
        if sent := next((each for each in left if each["kind"] == entry["kind"]), None):
            left.remove(sent)
            yield Moment(entry["booked_at"], "stellar", "Payment on Stellar", "busy", record=sent)
        yield Moment(
            entry["booked_at"], "entry", label(entry["kind"]), simulated=entry["simulated"], record=entry
        )


def _of_step(step: Any, its_anchor: str) -> Iterator[Moment]:
    name, simulated, ended = label(step.name), step.name == "bridge.simulated", step.updated_at
    if step.updated_at > step.started_at and step.name != "ledger.reserve":
        yield Moment(step.started_at, "step", f"{name}: begun", simulated=simulated)
    for anchor, cause in (step.refusals or {}).items():
        at = datetime.fromtimestamp(step.funded_at, UTC) if step.funded_at else ended
        yield Moment(at, "anchor", f"{anchor} would not take it", "warn", str(cause))
    if step.word:
        yield Moment(ended, "anchor", f"{its_anchor} reported {step.word}")
    how, tone = _STEP_ENDS.get(step.status, ("under way", "busy"))
    if step.status == "completed" and step.error and step.name != "partner.payout":
        yield Moment(ended, "undo", f"{name}: its undo failed", "bad", step.error, simulated)
    else:
        kind, cause = "undo" if how == "undone" else "step", step.error if tone in ("bad", "warn") else None
        yield Moment(ended, kind, f"{name}: {how}", tone, cause, simulated)


def _learned(evidence: Json, anchor: str) -> Moment:
    if evidence["source"] == "refunds":
        return Moment(evidence["at"], "anchor", "A refund was seen", detail=evidence["fact"])
    return Moment(evidence["at"], "anchor", f"{anchor} reported {evidence['fact']}")


def _decided(line: Json) -> str:
    resolution = line["details"].get("resolution")
    return f"Decided: {label(resolution).lower()}" if resolution else label(line["action"])
