import asyncio
import math
import re
import socket
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from corridor.errors import CorridorError
from corridor.metrics.serving import watched_worker
from corridor.metrics.settings import MetricsSettings
from corridor.operators.pausing import Pause
from corridor.worker import work
from tests.api import Api, new_key, serve
from tests.corridor.metrics.outages import let_in
from tests.waiting import until

ROOT = Path(__file__).parents[3]


class Scrape:
    def __init__(self, reply):
        assert (reply.status, reply.headers["content-type"].split(";")[0]) == (200, "text/plain")
        self.text = reply.body.decode()
        self.families = list(text_string_to_metric_families(self.text))
        self.samples = [each for family in self.families for each in family.samples]

    def __call__(self, name, **labels):
        name = f"corridor_{name}"
        return [
            each.value for each in self.samples if each.name == name and labels.items() <= each.labels.items()
        ]


async def with_a_port(world, api):
    """Gives what scrapes the worker's port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    await world.reopen(metrics=MetricsSettings(port=port))

    async def scrape():
        return Scrape(await Api(f"http://127.0.0.1:{port}", None, api.http).get("/metrics"))

    return scrape


@pytest.fixture
async def scrapes(world):
    """The worker's and the API's, after a few payouts."""
    api = await serve(world)
    scrape = await with_a_port(world, api)
    ids = [await world.create(name=name) for name in ("Maria Secreta", "Test Refuse", "Test Fail")]
    stop = asyncio.Event()
    worker = world.start(work(world.app, stop=stop))
    for each in ids:
        await until(
            lambda each=each: world.payout(each), lambda it: it["status"] not in ("running", "compensating")
        )
    await world.decide(Pause(route="ngn"))
    assert (await api.using(None).get("/metrics")).refusal == (401, "unauthorized")
    assert (await api.using(await new_key(world, "payouts:read")).get("/metrics")).status == 403
    for number in range(3):
        await api.get(f"/v1/nowhere/{number}")
    await api.call("PURGE", "/v1/nowhere")
    both = await scrape(), Scrape(await api.get("/metrics"))
    stop.set()
    await worker
    assert world.app.engine.observers == []
    return both


async def test_the_worker_and_the_api_serve_their_own_figures_and_the_databases(scrapes):
    worker, api = scrapes
    for each in scrapes:
        assert each("shard_up") == each("workers") == each("waiting", queue="reviews") == [1]
        assert each("payouts_created_total", route="mxn") == [3]
        for outcome, count in {"delivered": 1, "refused": 1, "returned": 0}.items():
            assert each("payout_outcomes_total", route="mxn", outcome=outcome) == [count]
        assert (each("payouts_pending"), each("channels", state="free")) == ([1], [2])
        assert each("balance", kind="anchor") == each("anchor_outstanding", anchor="sandbox-mxn") == [100]
        assert (each("paused", route="ngn"), each("paused", route="*")) == ([1], [0])
        assert each("reconciliation_age_seconds") == [math.inf]
        assert not re.search("acme|Secreta|7231234", each.text)
    assert worker("step_seconds_count", kind="payout", step="partner.payout")[0] >= 3
    assert worker("anchor_calls_total", anchor="sandbox-mxn", result="answered")[0] >= 3
    requests = {
        tuple(each.labels.values()): each.value for each in api.samples if each.name.endswith("_count")
    }
    assert requests == {
        ("GET", "/metrics", "401"): 1,
        ("GET", "/metrics", "403"): 1,
        ("GET", "other", "404"): 3,
        ("other", "other", "404"): 1,
    }


async def test_alerts_and_docs_name_what_is_served_and_point_at_the_runbook(scrapes):
    samples = [each for scrape in scrapes for each in scrape.samples]
    groups = yaml.safe_load((ROOT / "deploy/alerts.yml").read_text())["groups"]
    rules = [rule for group in groups for rule in group["rules"]]
    assert len(rules) > 10
    for rule in rules:
        selectors = re.findall(r"(corridor_\w+)(?:{(.*?)})?", rule["expr"])
        grouped_by = re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", rule["expr"])))
        assert selectors
        for name, matchers in selectors:
            served = [each.labels for each in samples if each.name == name]
            assert served, name
            assert set(grouped_by) <= served[0].keys(), rule["alert"]
            for label, values in re.findall(r'(\w+)=~?"(.*?)"', matchers):
                seen = {each[label] for each in served}
                assert label == "status" or set(values.split("|")) <= seen, rule["alert"]
        assert set(re.findall(r"labels\.(\w+)", rule["annotations"]["summary"])) <= set(grouped_by)
        page, _, heading = rule["annotations"]["runbook"].partition("#")
        headings = re.findall("^## (.*)", (ROOT / page).read_text(), re.MULTILINE)
        assert heading in [each.lower().replace(" ", "-") for each in headings]

    names = {
        each.name + "_total" * (each.type == "counter") for scrape in scrapes for each in scrape.families
    }
    ours = {each for each in names if each.startswith("corridor_") and not each.endswith("_created")}
    assert set(re.findall(r"`(corridor_\w+)`", (ROOT / "docs/monitoring.md").read_text())) == ours


async def test_a_worker_says_that_its_database_is_down_and_refuses_a_port_that_is_taken(world, api):
    scrape = await with_a_port(world, api)
    async with watched_worker(world.app):
        with pytest.raises(CorridorError, match=r"cannot listen on 127\.0\.0\.1"):
            await work(world.app, until_idle=True)
        await let_in(world.app.database.url, False)
        down = await until(scrape, lambda each: each("shard_up") == [0])
        assert down("queue_depth") == []
        await let_in(world.app.database.url, True)
        await until(scrape, lambda each: each("shard_up") == [1])
