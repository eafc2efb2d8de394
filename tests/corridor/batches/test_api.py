"""Batches over HTTP."""

import asyncio
from uuid import uuid4

from tests.corridor.batches.files import CLABE, HEADER, file_of, line, workbook


async def test_upload_confirm_follow_and_export(world, api):
    rows = [[key, "acme", "mxn", 10.5, "José Muñoz", CLABE] for key in "abc"]
    uploaded = await api.post("/v1/batches?file_name=j%00n.xlsx", data=workbook(HEADER.split(","), *rows))
    assert (uploaded.status, uploaded.json["status"], uploaded.json["file_name"]) == (
        201,
        "ready",
        "j n.xlsx",
    )
    path = f"/v1/batches/{uploaded.json['id']}"
    assert (await api.post(f"{path}/confirm")).refusal == (422, "invalid_request")
    first, twin = await asyncio.gather(*(api.post(f"{path}/confirm", once="go") for _ in range(2)))
    assert (first.ok["status"], twin.body) == ("paying", first.body)

    await world.reopen()  # The server has no further part in it.
    await world.work()
    assert [(await api.get(path)).ok[name] for name in ("status", "created")] == ["completed", 3]
    assert (await api.post(f"{path}/confirm", once="go")).body == first.body
    found = await api.everything(f"{path}/rows", limit=2)
    assert [(each["row"], each["outcome"]) for each in found] == [(row, "delivered") for row in (2, 3, 4)]
    results = await api.get(f"{path}/results")
    assert (results.headers["content-type"], results.body.count(b"delivered")) == (
        "text/csv; charset=utf-8",
        3,
    )
    assert (await api.post(f"{path}/cancel")).refusal == (409, "conflict")

    other = (await api.post("/v1/batches", data=file_of(line("d")))).ok["id"]
    assert (await api.post(f"/v1/batches/{other}/confirm", once="go")).refusal == (
        409,
        "idempotency_key_reused",
    )
    assert (await api.post(f"/v1/batches/{other}/cancel")).ok["status"] == "cancelled"
    assert (await api.post(f"/v1/batches/{other}/confirm", once="late")).refusal == (409, "batch_not_ready")
    assert [each["id"] for each in await api.everything("/v1/batches", limit=1)] == [
        other,
        uploaded.json["id"],
    ]
    assert (await api.get(f"/v1/batches/{uuid4()}/results")).refusal == (404, "not_found")


async def test_all_errors_can_be_read_and_limits_are_refusals(api):
    padded = (
        line(number, "0", name="x" * 100 + " " * 400) for number in range(2100)
    )  # Above the usual 1 MB.
    batch = (await api.post("/v1/batches", data=file_of(*padded))).ok
    assert (batch["status"], batch["error_count"], len(batch["errors"])) == ("invalid", 2100, 1000)
    errors = await api.everything(f"/v1/batches/{batch['id']}/errors", limit=700)
    assert [(each["row"], each["column"]) for each in errors] == [(row, "amount") for row in range(2, 2102)]
    assert "UTF-8" in (await api.post("/v1/batches", data=b"\xff\x00")).ok["errors"][0]["message"]
    assert (await api.post("/v1/batches", data=file_of("x," * 300))).refusal == (413, "too_large")
