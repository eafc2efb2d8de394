"""What became of each row. Its payout is looked up, so this is true however the batch was interrupted."""

import csv
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import suppress
from io import StringIO
from itertools import count
from typing import Any

from sqlalchemy import text

from corridor.app import Corridor
from corridor.batches.rows import PART_SIZE, part_from
from corridor.batches.views import errors_in_part, find_batch
from corridor.database.connection import snapshot
from corridor.paging import Number, Page, paged
from corridor.payouts.account_numbers import masked
from corridor.payouts.outcomes import Outcome
from corridor.payouts.sealing import CannotOpen
from corridor.plain import Json
from corridor.saga import view_sagas
from corridor.shards import ShardDown
from corridor.trail import reason_of
from ledger import format_amount
from ledger.exports import spreadsheet_text

COLUMNS = [
    "row",
    "key",
    "customer",
    "route",
    "amount",
    "fee",
    "account",
    "payout_id",
    "status",
    "outcome",
    "reason",
]

_ROWS = """
    select row, part, key, customer, route, amount, fee, payout_id::text, fingerprint, existed, refusal
    from batch_rows
    where batch_id = cast(:id as uuid) and row > cast(:row as bigint) order by row limit :count
"""
_OWN = """
    select id::text, outcome, details, return_id::text
    from unnest(cast(:ids as uuid[]), cast(:fingerprints as text[])) wanted (id, fingerprint)
    join payouts using (id) where request_fingerprint = fingerprint
"""


async def list_rows(app: Corridor, batch_id: str, *, limit: int = 100, cursor: str | None = None) -> Page:
    """In the file's order. A batch with errors has none."""
    home, batch = await find_batch(app, batch_id)

    async def read(_: Corridor, last: Json | None, most: int) -> list[Json]:
        return await _results(home, batch, last["row"] if last else 0, most)

    return await paged(app, read, key={"row": Number}, limit=limit, cursor=cursor, only=home)


async def results_csv(app: Corridor, batch_id: str) -> AsyncIterator[str]:
    """A line for each row; or, if the file had errors, for each error."""
    home, batch = await find_batch(app, batch_id)
    yield "\ufeff" + _as_csv([{name: name for name in COLUMNS}])  # Or Excel would garble accents.
    for part in count():
        if not (errors := await errors_in_part(home, batch, part)):
            break
        yield _as_csv(
            {
                "row": it["row"],
                "status": "invalid",
                "reason": ": ".join(filter(None, [it["column"], it["message"]])),
            }
            for it in errors
        )
    after = 0
    while rows := await _results(home, batch, after, PART_SIZE):
        after = rows[-1]["row"]
        yield _as_csv(rows)


async def _results(home: Corridor, batch: Json, after: int, most: int) -> list[Json]:
    async with home.database.connect() as connection:
        rows = (await connection.execute(text(_ROWS), {"id": batch["id"], "row": after, "count": most})).all()
    answers = await home.shards.ask_all(lambda shard: _payouts_of(shard, rows))
    payouts = {name: payout for found in answers.by_shard.values() for name, payout in found.items()}
    out_of_reach = await _out_of_reach(home, {row.customer for row in rows}) if answers.unreachable else {}
    unpaid = {row.part for row in rows if row.payout_id not in payouts}
    waiting = await _waiting_in(home, batch, unpaid)
    results = []
    for row in rows:
        result = dict.fromkeys([*COLUMNS, "name"]) | {
            name: getattr(row, name) for name in ("row", "key", "customer", "route")
        }
        result |= {"amount": format_amount(row.amount), "fee": format_amount(row.fee), "existed": row.existed}
        if item := waiting.get(row.row):
            result |= {"name": item["request"]["name"], "account": masked(item["account"])}
        if payout := payouts.get(row.payout_id):
            result |= payout
        elif row.customer in out_of_reach:
            result |= {"status": "unknown", "reason": out_of_reach[row.customer]}
        elif row.refusal or batch["status"] not in ("ready", "paying"):
            result |= {"status": "not_created", "reason": row.refusal or f"the batch is {batch['status']}"}
        else:
            result["status"] = "waiting"
        results.append(result)
    return results


async def _waiting_in(home: Corridor, batch: Json, parts: set[int]) -> dict[int, Json]:
    """By row. Until a row has its payout, only its part knows the recipient."""
    items: dict[int, Json] = {}
    for number in parts if batch["status"] in ("ready", "paying") else ():
        with suppress(CannotOpen):
            if part := await part_from(home, batch["id"], number):
                items |= {each["row"]: each for each in part.items}
    return items


async def _payouts_of(shard: Corridor, rows: Sequence[Any]) -> dict[str, Json]:
    wanted = {"ids": [row.payout_id for row in rows], "fingerprints": [row.fingerprint for row in rows]}
    async with snapshot(shard.database) as connection:
        payouts = (await connection.execute(text(_OWN), wanted)).all()
        sagas = await view_sagas(
            connection, [each for it in payouts for each in (it.id, it.return_id) if each]
        )
    found = {}
    for payout in payouts:
        saga, returned = sagas[payout.id], payout.outcome == Outcome.RETURNED
        found[payout.id] = {
            "payout_id": payout.id,
            "fee": format_amount(saga.input["fee"]),
            "status": saga.status,
            "outcome": payout.outcome,
            "reason": sagas[payout.return_id].input["cause"] if returned else reason_of(saga),
        }
        with suppress(CannotOpen):
            recipient = shard.details.opened(payout.id, payout.details).recipient
            found[payout.id] |= {"name": recipient.name, "account": masked(recipient.account)}
    return found


async def _out_of_reach(app: Corridor, customers: set[str]) -> dict[str, str]:
    causes = {}
    for name in customers:
        try:
            await app.shards.of_customer(name)
        except ShardDown as down:
            causes[name] = str(down)
    return causes


def _as_csv(rows: Iterable[Json]) -> str:
    out = StringIO()
    csv.DictWriter(out, COLUMNS, extrasaction="ignore").writerows(
        {name: spreadsheet_text(it) if isinstance(it, str) else it for name, it in row.items()}
        for row in rows
    )
    return out.getvalue()
