"""Files of payouts: uploaded, looked over, confirmed and followed."""

from hashlib import sha256
from typing import Any

from starlette.datastructures import UploadFile
from starlette.responses import Response

from corridor.batches import service, sheets
from corridor.batches.columns import OPTIONAL, REQUIRED
from corridor.batches.views import find_batch
from corridor.console.pages.exports import download
from corridor.console.visits import MOST_BYTES, Pages, Visit, go_to, refusal
from corridor.errors import CorridorError
from corridor.operators.once import once

pages = Pages()


@pages.get("/batches")
async def batches(visit: Visit) -> Response:
    return await _batches(visit)


@pages.post("/batches", most_bytes=sheets.MOST_BYTES + MOST_BYTES)
async def upload(visit: Visit) -> Response:
    app, file = visit.app, visit.form.get("file")
    try:
        if not isinstance(file, UploadFile) or not file.filename:
            raise CorridorError("choose a file")
        name, content = file.filename, await file.read()

        async def store() -> dict[str, Any]:
            return {"id": (await service.upload_batch(app, name, content, visit.who))["id"]}

        batch = await once(
            app.shards.any_from(app), visit.once, [visit.who, sha256(content).hexdigest()], store
        )
    except CorridorError as error:
        return await _batches(visit, **refusal(error))
    return go_to(f"/batches/{batch['id']}")


@pages.get("/batches/{id}")
async def batch(visit: Visit) -> Response:
    _, found = await find_batch(visit.app, visit.path["id"])
    listed = service.list_errors if found["status"] == "invalid" else service.list_rows
    return await visit.show(
        "batch.html", batch=found, page=await listed(visit.app, found["id"], **visit.paging)
    )


@pages.post("/batches/{id}/confirm")
async def confirm(visit: Visit) -> Response:
    return go_to(f"/batches/{(await service.confirm_batch(visit.app, visit.path['id'], visit.who))['id']}")


@pages.post("/batches/{id}/cancel")
async def cancel(visit: Visit) -> Response:
    return go_to(f"/batches/{(await service.cancel_batch(visit.app, visit.path['id'], visit.who))['id']}")


@pages.get("/batches/{id}/results")
async def results(visit: Visit) -> Response:
    _, found = await find_batch(visit.app, visit.path["id"])
    return download("results.csv", service.results_csv(visit.app, found["id"]))


async def _batches(visit: Visit, **refused: Any) -> Response:
    page = await service.list_batches(visit.app, **visit.paging)
    return await visit.show("batches.html", page=page, required=REQUIRED, optional=OPTIONAL, **refused)
