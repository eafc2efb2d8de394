"""Setting shards up, adding one, and losing the first, as an operator would see it."""

import asyncio
import tomllib

import pytest

from tests.processes import running_in
from tests.sharding.company import new_company
from tests.waiting import until
from tests.world import ACCOUNTS, cli

pytestmark = [pytest.mark.fleet, pytest.mark.timeout(600)]

PASSWORD = "a long enough password"
ACCOUNT = ACCOUNTS["mxn"]["account"]
HOLDINGS = "select name from customers union all select key from ledger_entries order by 1"


def payout(customer, key):
    terms = f"--customer={customer}", f"--key={key}", "--name=Any Recipient", f"--account={ACCOUNT}"
    return "payout", "create", "--route=mxn", "--amount=10", *terms


def post_payout(api, customer, key, route="mxn", name="Any Recipient"):
    recipient = {"name": name} | ACCOUNTS[route]
    body = {"customer": customer, "route": route, "amount": "10", "recipient": recipient}
    return api.post("/v1/payouts", body, once=key)


async def wait_for(api, path, **wanted):
    return await until(lambda: api.get(path), lambda reply: wanted.items() <= reply.ok.items())


async def test_a_shard_is_added_without_moving_data_and_the_companys_rules_hold_on_it(tmp_path):
    async with new_company(tmp_path, 2) as company:
        run, attempt = company.run, company.attempt
        await asyncio.gather(company.customer("acme", 0, "500"), company.customer("globex", 1, "500"))
        kept, revoked = await asyncio.gather(run("key", "create", "kept"), run("key", "create", "revoked"))
        await asyncio.gather(
            run("key", "revoke", "revoked"),
            run("pause", "--route=ngn", "--reason=a test"),
            run("deny", "add", "--name=Denied Person", "--reason=a test"),
        )
        await run("user", "add", "ada", new_password=PASSWORD)
        before = [await company.sql(shard, HOLDINGS) for shard in (0, 1)]

        await company.sandbox.stop()
        company.add_server()
        await company.start_sandbox()
        assert [await company.sql(shard, HOLDINGS) for shard in (0, 1)] == before
        await company.customer("initech", 2, "100")

        for each in company.servers[:2]:  # So that only the new shard's own copies can answer.
            each.kill()
        api, worker = await company.serve(kept["key"]), company.start_worker()
        assert (await post_payout(api.using(revoked["key"]), "initech", "a")).status == 401
        assert (await post_payout(api, "initech", "a", "ngn")).refusal == (422, "route_paused")
        assert b"deny list" in (await post_payout(api, "initech", "a", name="Denied Person")).body
        paid = (await post_payout(api, "initech", "a")).ok
        freeze = "customer", "freeze", "initech", "--reason=a test"
        nobody, wrong, right = await asyncio.gather(
            attempt(*freeze),
            attempt(*freeze, user="ada", password=f"not {PASSWORD}"),
            attempt(
                "customer", "limit", "initech", "--per-day=90", "--reason=a", user="ada", password=PASSWORD
            ),
        )
        assert (nobody.status, wrong.status, right.status) == (1, 1, 0), right.err
        assert "needs a person to sign in" in nobody.err
        assert "password is wrong" in wrong.err
        await wait_for(api, f"/v1/payouts/{paid['id']}", outcome="delivered")

        for each in company.servers[:2]:
            company.cleanup.enter_context(each)
        await until(lambda: api.get("/health/ready"), lambda reply: not reply.ok.get("unreachable_shards"))
        assert (await api.post("/v1/customers", {"name": "globex", "shard": 2})).status == 409
        asked = {"from": "acme", "to": "initech", "amount": "5"}
        moved = (await api.post("/v1/transfers", asked, once="b")).ok
        await wait_for(api, f"/v1/transfers/{moved['id']}", state="COMPLETED")
        await worker.stop()
        await company.assert_reconciles()


async def test_without_the_first_shard_only_its_own_customers_and_new_ones_wait(tmp_path):
    async with new_company(tmp_path, 2) as company:
        run, attempt = company.run, company.attempt
        await asyncio.gather(company.customer("acme", 0, "500"), company.customer("globex", 1, "500"))
        key, _ = await asyncio.gather(run("key", "create", "k"), company.customer("hooli", 1))
        old_api, old_worker = await company.serve(key["key"]), company.start_worker()
        await old_worker.logged("worker started", 2)
        company.servers[0].kill()

        async def others_are_paid(api, key):
            by_api = (await post_payout(api, "globex", key)).ok
            by_command, moved = await asyncio.gather(
                run(*payout("globex", f"{key} too")),
                run("transfer", "create", "--from=globex", "--to=hooli", "--amount=5", f"--key={key}"),
            )
            for each in (by_api, by_command):
                await wait_for(api, f"/v1/payouts/{each['id']}", outcome="delivered")
            await wait_for(api, f"/v1/transfers/{moved['id']}", state="COMPLETED")
            own = await post_payout(api, "acme", key)
            new = await api.post("/v1/customers", {"name": "initech", "shard": 1}, once=key)
            assert [own.refusal, new.refusal] == [(503, "shard_unavailable")] * 2

        await others_are_paid(old_api, "by processes that were running")
        await old_worker.stop()
        worker = company.start_worker()
        await others_are_paid(await company.serve(key["key"]), "by processes that start without it")
        create = "customer", "create", "initech", "--shard=1"
        for ran in await asyncio.gather(attempt(*create), attempt(*payout("acme", "k"))):
            assert (ran.status, "error: shard 0 cannot be reached" in ran.err) == (1, True)

        company.cleanup.enter_context(company.servers[0])
        _, own = await asyncio.gather(run(*create), run(*payout("acme", "k")))
        path = f"/v1/payouts/{own['id']}"
        await until(lambda: old_api.get(path), lambda reply: reply.status != 503)  # Until its next probe.
        await wait_for(old_api, path, outcome="delivered")
        await worker.stop()
        await company.assert_reconciles()


async def test_init_gives_each_shard_a_private_server_and_accounts_of_its_own(tmp_path):
    async with new_company(tmp_path, 1) as company:
        sandbox, home = company.settings["home"], tmp_path / "own"
        issuer = tomllib.loads((sandbox / "corridor.toml").read_text())["assets"]["USDC"]
        secret = tomllib.loads((sandbox / "secrets.toml").read_text())["test_issuer_secret"]

        async def run(*arguments):
            return (
                await cli(*arguments, "--json", home=home, test_issuer_secret=secret, envelope_seconds=10)
            ).json

        network = f"--horizon-url={company.horizon_url}", f"--asset=USDC:{issuer}"
        first = await run("init", "--shards=2", "--channels=1", *network)
        assert await run("init") == first
        acme, globex = [
            await run("customer", "create", name, f"--shard={shard}")
            for shard, name in enumerate(["acme", "globex"])
        ]
        assert acme["deposit"]["account"] != globex["deposit"]["account"]
        await run("customer", "fund", "acme", "500")
        await run("transfer", "create", "--from=acme", "--to=globex", "--amount=100", "--key=k")
        await run("worker", "--until-idle")
        assert [each["net"] for each in await run("shard", "list")] == ["-100.0000000", "100.0000000"]
        assert [each["amount"] for each in (await run("shard", "settle"))["moves"]] == ["100.0000000"]
        await run("worker", "--until-idle")
        assert (await run("reconcile", "--full"))["status"] == "clean"
        assert [each["net"] for each in await run("shard", "list")] == ["0.0000000"] * 2
        assert sorted(each.name for each in home.glob("postgres*")) == ["postgres", "postgres-1"]
        await until(lambda: asyncio.sleep(0, running_in(home)), lambda left: not left)
