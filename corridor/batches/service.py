"""A batch's life: uploaded and checked, then confirmed, or else cancelled or left to expire."""

from contextlib import suppress
from dataclasses import asdict
from itertools import count
from uuid import uuid4

import orjson
from sqlalchemy import text

from corridor.app import Corridor
from corridor.batches.checking import CheckedFile, check_file
from corridor.batches.results import list_rows, results_csv
from corridor.batches.rows import PART_SIZE, drop_parts, sealed
from corridor.batches.sagas import BATCH, EXPIRY, KEPT_SECONDS, expiry_id
from corridor.batches.views import find_batch, get_batch, list_batches, list_errors
from corridor.errors import Conflict, NotAllowed
from corridor.operators.audit import Decision
from corridor.operators.people import Vouched
from corridor.plain import Json
from corridor.saga import SagaExists
from corridor.saga.failures import printable
from corridor.screening.waiting import require_requester
from ledger.batching import Write, query, write_all

__all__ = [
    "cancel_batch",
    "confirm_batch",
    "get_batch",
    "list_batches",
    "list_errors",
    "list_rows",
    "results_csv",
    "store_batch",
    "upload_batch",
]


_INSERT = """
    insert into batches (id, expires_at, status, file_name, uploaded_by, summary)
    values (cast(:id as uuid), now() + make_interval(secs => :seconds), :status, :file_name, :by, :summary)
"""
_INSERT_ROWS = "insert into batch_rows select * from jsonb_populate_recordset(null::batch_rows, %s)"
_INSERT_PART = "insert into batch_parts values (cast(:id as uuid), cast(:batch as uuid), :number, :sealed)"
_CONFIRM = f"""
    update batches b
    set status = 'paying', confirmed_by = n.by, expires_at = now() + make_interval(secs => {KEPT_SECONDS})
    from jsonb_to_recordset(%s) n (id uuid, by text) where b.id = n.id and status = 'ready'
"""
_CANCEL = """
    update batches set status = 'cancelled', finished_at = now()
    where id = cast(:id as uuid) and status in ('ready', 'paying')
"""


async def upload_batch(app: Corridor, file_name: str, content: bytes, requester: Vouched | None) -> Json:
    """Pays nothing. A file with an error becomes a batch too, which is `invalid` and lists them."""
    return await store_batch(app, file_name, await check_file(app, content), requester)


async def store_batch(app: Corridor, file_name: str, checked: CheckedFile, requester: Vouched | None) -> Json:
    batch_id, rows = str(uuid4()), [] if checked.errors else checked.rows
    # Beside its first customer, so that a file for one customer depends on one shard.
    home = await app.shards.of_customer(rows[0].customer) if rows else app.shards.any_from(app)
    batch = {
        "id": batch_id,
        "seconds": KEPT_SECONDS,
        "status": checked.status,
        "file_name": printable(file_name[:200]),
        "by": _who(requester),
        "summary": orjson.dumps(checked.summary).decode(),
    }
    await home.engine.start(EXPIRY, expiry_id(batch_id), {"batch": batch_id})
    async with home.database.begin() as connection:
        await connection.execute(text(_INSERT), batch)
        for number in count():
            span = slice(number * PART_SIZE, (number + 1) * PART_SIZE)
            if some := rows[span]:
                place = {"batch_id": batch_id, "part": number}
                await query(connection, _INSERT_ROWS, [each.kept | place for each in some])
            elif not checked.errors[span]:
                break
            items = [each.waiting for each in some if not each.existed]
            if items := items or [each._asdict() for each in checked.errors[span]]:
                part = {"id": (part_id := str(uuid4())), "batch": batch_id, "number": number}
                await connection.execute(text(_INSERT_PART), part | {"sealed": sealed(home, part_id, items)})
    return await get_batch(app, batch_id)


async def confirm_batch(app: Corridor, batch_id: str, requester: Vouched | None) -> Json:
    """From here on, workers see it through. Confirming it again changes nothing.

    Neither its uploader nor its confirmer may be the second person for a payout, and an approval bars
    only one name. So a row can wait for approval only if they are the same.
    """
    home, batch = await find_batch(app, batch_id)
    if batch["status"] == "ready":
        is_uploader = _who(requester) == batch["uploaded_by"]
        if batch["needs_approval"]:
            await require_requester(home, requester, "some of its rows need approval")
            if not is_uploader:
                raise NotAllowed(
                    "some of its rows need approval, so only whoever uploaded it "
                    f"({batch['uploaded_by'] or 'nobody who was signed in'}) may confirm it: "
                    "ask them to, or upload the file yourself",
                    code="not_the_uploader",
                )
        # In nobody's name, a row that only later turns out to need approval is refused.
        asker = requester if is_uploader else Vouched(None, f"batch {batch['id']}")
        confirmed = Write(_CONFIRM, {"id": batch["id"], "by": _who(requester)})
        with suppress(SagaExists):
            await home.engine.start(
                BATCH,
                batch["id"],
                {"requester": asker and asdict(asker)},
                writes=[confirmed, _audit_line("confirm", batch, requester)],
            )
        await home.engine.signal(expiry_id(batch["id"]))
    batch = await get_batch(app, batch_id)
    if batch["status"] not in ("paying", "completed"):
        raise Conflict(f"the batch is {batch['status']}: upload the file again", code="batch_not_ready")
    return batch


async def cancel_batch(app: Corridor, batch_id: str, requester: Vouched | None) -> Json:
    """Payouts that have been created go on, as do up to 1,000 that are being created."""
    home, batch = await find_batch(app, batch_id)
    async with home.database.begin() as connection:
        if (await connection.execute(text(_CANCEL), {"id": batch["id"]})).rowcount:
            await write_all(connection, [_audit_line("cancel", batch, requester)])
    batch = await get_batch(app, batch_id)
    if batch["status"] != "cancelled":
        raise Conflict(f"the batch is {batch['status']}, and has nothing left to cancel")
    await drop_parts(home, batch["id"])
    for saga_id in (batch["id"], expiry_id(batch["id"])):
        await home.engine.signal(saga_id)
    return batch


def _who(requester: Vouched | None) -> str | None:
    return (requester.name or requester.via) if requester else None


def _audit_line(verb: str, batch: Json, requester: Vouched | None) -> Write:
    person, via = (requester.name, requester.via) if requester else (None, None)
    decision = Decision(f"batch.{verb}", f"the file {batch['file_name']}", person, via=via)
    return decision.line(batch["id"], totals=batch["totals"])
