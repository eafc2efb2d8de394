"""Schemathesis, against a server that has something of everything in it."""

import asyncio
import json
import sys

import pytest

from corridor.screening.actions import SetLimits
from tests.world import finish

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


@pytest.mark.long
@pytest.mark.timeout(900)
async def test_no_request_gets_a_500_or_a_reply_outside_the_schema(world, api, tmp_path):
    payouts = [(await world.pay(name=each))["id"] for each in ("Any Recipient", "Test Fail", "Test Refuse")]
    await world.deposit(await world.stellar.holder(), "7")
    await world.decide(SetLimits(customer="acme", approval_above="1000"))
    payouts.append(await world.create(amount="1001"))
    assert (await api.post("/v1/reconciliation/runs", {})).status == 202
    world.sandbox.ledger_seconds = 0.5  # From here on, little waits for one.
    # Made-up webhook targets must never be looked up, and the sandbox would allow any.
    (tmp_path / "schemathesis.toml").write_text(f"""
        [dictionaries]
        ids = {{ values = {json.dumps(payouts)} }}
        urls = {{ values = ["{api.url}/nothing", "ftp://", "", "no url"] }}
        [parameters]
        "query.wait" = "0"
        "body.url" = {{ dictionary = "urls" }}
        [[operations]]
        include-path-regex = "^/v1/(payouts|reviews)/"
        parameters = {{ "path.id" = {{ dictionary = "ids", probability = 0.7 }} }}
    """)
    options = {
        "checks": CHECKS,
        "max-examples": 15,
        "seed": 1,
        "phases": "examples,fuzzing",
        "mode": "all",
    }
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{api.url}/openapi.json", "--no-color"),
        *(f"--{name}={value}" for name, value in options.items()),
        *("--header", f"Authorization: Bearer {api.key}", "--generation-database=none"),
        cwd=tmp_path,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    ran = await finish(process)
    assert ran.status == 0, ran.out[-8000:] + ran.err
    paths = (await api.get("/openapi.json")).ok["paths"]
    assert f"Tested: {sum(map(len, paths.values()))}" in ran.out
