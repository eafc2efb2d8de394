"""The example adapter conforms, and the suite catches each way of getting it wrong."""

import asyncio
import re
import sys
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pytest
from aiohttp.test_utils import TestServer as Server

from anchors import AnchorError, Order, OrderRequest, Recipient, Refused, Stage, Unavailable
from anchors.conformance import CHECKS, Nonconforming, checks
from examples.adapter import PartnerAdapter
from examples.partner import Partner
from ledger import UNIT, Asset
from tests.anchors.benches import bench_for
from tests.corridor.sandbox.client import running

ROOT = Path(__file__).parents[2]


@pytest.fixture
async def stellar(tmp_path):
    async with running(tmp_path / "sandbox") as client:
        yield client


@pytest.fixture
async def bench_with(stellar, monkeypatch):
    monkeypatch.setenv("PARTNER_KEY", "a key")
    usdc, payer = Asset(f"USDC:{stellar.usdc.issuer}"), await stellar.holder()
    partner = Partner(stellar.sandbox.horizon_url, (await stellar.holder()).public_key, usdc, "a key")
    request = OrderRequest(usdc, 100 * UNIT, "MXN", Recipient(1, "Any Recipient", "723123456682660854"))
    async with Server(partner.application()) as server:
        options = {"url": str(server.make_url("")), "key_variable": "PARTNER_KEY"}
        yield lambda adapter: bench_for(
            stellar,
            payer,
            request,
            connect=lambda session: adapter(name="the partner", options=options, session=session),
            orders=lambda: partner.transfers,
        )


@pytest.mark.parametrize("check", CHECKS)
async def test_the_example_conforms(bench_with, check):
    assert await check(bench_with(PartnerAdapter)) is None


def misreading(change):
    class Misreads(PartnerAdapter):
        async def order(self, order_id):
            order = await super().order(order_id)
            return replace(order, **change(order))

    return Misreads


def on_error(name, handle):
    async def method(self, argument):
        try:
            return await getattr(PartnerAdapter, name)(self, argument)
        except AnchorError:
            return await handle(self, argument)

    return type("Mishandles", (PartnerAdapter,), {name: method})


async def fails(adapter, order_id):
    return Order(Stage.FAILED, "gone")


def raises(error):
    async def handle(adapter, request):
        raise error(request.recipient.account)

    return handle


class Remembers(PartnerAdapter):
    async def open_order(self, request):
        self.opened = await super().open_order(request)
        return "latest"

    async def order(self, order_id):
        return await super().order(getattr(self, "opened", order_id))


class Credulous(PartnerAdapter):
    async def order_in_callback(self, host, headers, body):
        return "1"


class Timeless(PartnerAdapter):
    async def quote(self, request):
        return replace(await super().quote(request), id="q", expires_at=datetime.fromisoformat("2999-01-01"))


def where(**changes):
    return misreading(lambda order: {"instructions": replace(order.instructions, **changes)})


def staged(stage, instead):
    return misreading(lambda order: {"stage": instead} if order.stage is stage else {})


WRONG = [
    (
        misreading(lambda it: {"amount_in": it.amount_in * UNIT}),
        checks.an_order_asks_for_what_was_agreed,
        "amount_in",
    ),
    (where(memo_type="hash", memo="ab" * 32), checks.an_order_asks_for_what_was_agreed, "base64"),
    (where(memo="ours"), checks.each_order_is_its_own, "share their instructions"),
    (Remembers, checks.another_process_finds_the_order, "the id alone"),
    (staged(Stage.AWAITING_FUNDS, Stage.DELIVERED), checks.a_funded_order_is_delivered, "await funds"),
    (staged(Stage.FAILED, Stage.DELIVERED), checks.a_failed_order_is_not_delivered, "end as failed"),
    (on_error("open_order", raises(Refused)), checks.a_refusal_is_definite_and_discreet, "quote the account"),
    (on_error("open_order", raises(KeyError)), checks.a_refusal_is_definite_and_discreet, "not KeyError"),
    (on_error("open_order", raises(Unavailable)), checks.an_unknown_asset_is_refused, "must be Refused"),
    (on_error("order", fails), checks.an_unknown_order_has_no_outcome, "seem to have failed"),
    (on_error("order", fails), checks.an_outage_is_no_verdict, "must raise Unavailable"),
    (on_error("open_order", PartnerAdapter.open_order), checks.a_lost_reply_opens_no_second_order, "repeat"),
    (Timeless, checks.a_quote_is_sane_and_kept, "time zone"),
    (Credulous, checks.a_forged_callback_is_refused, "signature"),
]


@pytest.mark.parametrize(("adapter", "check", "rule"), WRONG, ids=[rule for *_, rule in WRONG])
async def test_a_wrong_adapter_is_caught(bench_with, adapter, check, rule):
    with pytest.raises(Nonconforming, match=rule):
        await check(bench_with(adapter))


def test_every_check_is_shown_to_catch_something():
    assert {check for _, check, _ in WRONG} == set(CHECKS)


async def python(*arguments):
    return await asyncio.create_subprocess_exec(
        sys.executable, "-u", *arguments, cwd=ROOT, stdout=asyncio.subprocess.PIPE
    )


async def test_the_suite_imports_without_pytest():
    process = await python("-c", "import sys; sys.modules['pytest'] = None; import anchors.conformance")
    assert await process.wait() == 0


async def test_the_partner_runs_as_a_command(stellar, bench_with):
    bench = bench_with(PartnerAdapter)
    asset = bench.request.asset
    arguments = f"--horizon {stellar.sandbox.horizon_url} --account {asset.issuer} --asset {asset} --port 0"
    process = await python("-m", "examples.partner", *arguments.split())
    try:
        options = {"url": re.search(r"http://\S+", (await process.stdout.readline()).decode())[0]}
        options["key_variable"] = "PARTNER_KEY"
        bench = replace(
            bench, connect=lambda session: PartnerAdapter(name="it", options=options, session=session)
        )
        async with bench.adapter() as adapter:
            assert await adapter.open_order(bench.request)
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
