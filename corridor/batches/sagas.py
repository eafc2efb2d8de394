"""What workers do for a batch: create its payouts once it is confirmed, or else drop its rows in the end."""

import asyncio
from typing import TYPE_CHECKING, Any, TypeAlias
from uuid import UUID, uuid5

from sqlalchemy import text

from corridor.batches.rows import PART_SIZE, Part, drop_parts, part_from, sealed
from corridor.errors import CorridorError, NotAllowed, TryLater
from corridor.explaining import explain
from corridor.operators.people import Vouched
from corridor.payouts.checking import PayoutRequest, check_payout
from corridor.payouts.creation import accept_payout, create_payout, payout_under
from corridor.saga import Saga, Step, StepContext, Wait
from corridor.saga.commits import is_passing
from ledger import LedgerError
from ledger.batching import Write

if TYPE_CHECKING:
    from corridor.app import Corridor

BatchStep: TypeAlias = StepContext["Corridor"]

KEPT_SECONDS = 24 * 3600
_RETRY_SECONDS = 2
_SCREENED_AT_ONCE = 100  # Each is a request to the user's own service.

_STANDING = """
    select status, extract(epoch from expires_at - now())::float8 as seconds_left, created, refused, summary
    from batches where id = cast(:id as uuid)
"""
_EXPIRE = """
    update batches set status = 'expired', finished_at = expires_at
    where id = cast(:id as uuid) and status = 'ready' and expires_at <= now()
"""
_COUNT = """
    update batches b set created = b.created + n.created, refused = b.refused + n.refused
    from jsonb_to_recordset(%s) n (id uuid, created integer, refused integer) where b.id = n.id
"""
_REFUSE = """
    update batch_rows r set refusal = n.refusal
    from jsonb_to_recordset(%s) n (id uuid, row integer, refusal text)
    where (r.batch_id, r.row) = (n.id, n.row)
"""
_DROP_PART = "delete from batch_parts p using jsonb_to_recordset(%s) n (id uuid) where p.id = n.id"
_KEEP_PART = """
    update batch_parts p set sealed = n.sealed
    from jsonb_to_recordset(%s) n (id uuid, sealed text) where p.id = n.id
"""
_COMPLETE = """
    update batches b set status = 'completed', finished_at = now()
    from jsonb_to_recordset(%s) n (id uuid) where b.id = n.id and status = 'paying'
"""


def expiry_id(batch_id: str) -> UUID:
    """The saga that pays has the batch's own id."""
    return uuid5(UUID(batch_id), "expiry")


async def _create_payouts(step: BatchStep) -> None:
    """A part's payouts are created before it is struck off. After a crash they are repeats, and harmless."""
    home, number, held_up_by = step.services, 0, None
    while (batch := await _standing(home, step.saga_id)).status == "paying":
        if part := await part_from(home, step.saga_id, number):
            held_up_by = await _pay_part(step, part, last_try=batch.seconds_left <= 0) or held_up_by
            number = part.number + 1
        elif held_up_by:
            raise Wait(f"another try: {held_up_by}", seconds=_RETRY_SECONDS)
        else:
            counts = {name: batch.summary[name] for name in ("rows", "existing")}
            step.write(Write(_COMPLETE, {"id": step.saga_id}))
            step.emit(
                "batch.completed",
                {"id": step.saga_id, "created": batch.created, "refused": batch.refused} | counts,
            )
            return
    await drop_parts(home, step.saga_id)


async def _pay_part(step: BatchStep, part: Part, *, last_try: bool) -> str | None:
    """Rows that are held up stay in the part, and stop no others. Returns what holds them up."""
    requester = step.input["requester"] and Vouched(**step.input["requester"])
    turns = asyncio.Semaphore(_SCREENED_AT_ONCE if step.services.settings.screening.url else PART_SIZE)

    async def pay(row: dict[str, Any]) -> None:
        async with turns:
            await _pay_row(step.services, row, requester)

    errors = await asyncio.gather(*map(pay, part.items), return_exceptions=True)
    left, refused, held_up_by = [], 0, None
    for row, error in zip(part.items, errors, strict=True):
        if error is None:
            continue
        passing = isinstance(error, TryLater) or (isinstance(error, Exception) and is_passing(error))
        if passing and not last_try:
            left.append(row)
            held_up_by = explain(error) or "the database cannot be reached"
        elif passing or isinstance(error, CorridorError | LedgerError):
            refused += 1
            step.write(Write(_REFUSE, {"id": step.saga_id, "row": row["row"], "refusal": explain(error)}))
        else:
            raise error
    if len(left) < len(part.items):
        created = len(part.items) - len(left) - refused
        step.write(Write(_COUNT, {"id": step.saga_id, "created": created, "refused": refused}))
        if left:
            step.write(Write(_KEEP_PART, {"id": part.id, "sealed": sealed(step.services, part.id, left)}))
        else:
            step.write(Write(_DROP_PART, {"id": part.id}))
        await step.checkpoint()
    return held_up_by


async def _pay_row(app: "Corridor", row: dict[str, Any], requester: Vouched | None) -> None:
    request = PayoutRequest(**row["request"])
    try:
        payout = check_payout(app, request)
        if [payout.terms.asset, payout.terms.fee] != row["price"]:
            raise CorridorError("the route's fee or asset has changed since the file was checked")
    except CorridorError:
        if not await payout_under(app, request.customer, request.key):
            raise
        await create_payout(app, request)  # It was created before the change, unless its key is reused.
        return
    try:
        await accept_payout(app, payout, requester=requester)
    except NotAllowed as refusal:
        if refusal.code != "sign_in_needed":
            raise
        raise NotAllowed(
            "it has turned out to need approval, so one person must sign in, upload the file again "
            "and confirm it: rows that were paid are left alone"
        ) from None


async def _expire(step: BatchStep) -> None:
    home, batch_id = step.services, step.input["batch"]
    async with home.database.begin() as connection:
        await connection.execute(text(_EXPIRE), {"id": batch_id})
    batch = await _standing(home, batch_id)
    if batch is None:  # This starts first, so that no batch is ever without it.
        if not step.state:
            await step.checkpoint(since=step.now)
        if step.now < step.state["since"] + KEPT_SECONDS:
            raise Wait("a person's upload to be stored", seconds=KEPT_SECONDS)
    elif batch.status == "ready" or (batch.status == "invalid" and batch.seconds_left > 0):
        raise Wait("a person to confirm or mend the file", seconds=max(batch.seconds_left, 0))
    elif batch.status != "paying":
        await drop_parts(home, batch_id)


async def _standing(home: "Corridor", batch_id: str) -> Any:
    async with home.database.connect() as connection:
        return (await connection.execute(text(_STANDING), {"id": batch_id})).one_or_none()


BATCH = Saga("batch", [Step("batch.pay", _create_payouts, retry_only=True)])
EXPIRY = Saga("batch_expiry", [Step("batch.expire", _expire, retry_only=True)])
SAGAS: list[Saga[Any]] = [BATCH, EXPIRY]
