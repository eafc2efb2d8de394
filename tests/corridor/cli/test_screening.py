"""The commands that screen, those that mend, and what every list says about the rows that it lacks."""

from corridor.operators.users import AddUser
from corridor.screening.actions import Deny, Freeze, SetLimits
from corridor.transfers.creation import TransferRequest, create_transfer
from corridor.webhooks.actions import CreateEndpoint
from tests.corridor.console.client import HASH, PASSWORD
from tests.world import cli

WHY = ("--reason", "a test", "--json")


async def test_what_screening_holds_back_is_rejected_or_let_go(world):
    await world.customer("globex")
    await world.decide(SetLimits(customer="acme", approval_above="50"))
    waiting, denied = await world.create(), await world.decide(Deny(name="Any Recipient"))
    await world.decide(Freeze(customer="acme"))

    listed = await cli("customer", "list", "--limit", "1")
    assert listed.out.splitlines()[1].split()[:2] == ["acme", "True"]
    assert "globex" not in listed.out
    assert "a higher --limit" in listed.err
    assert (await cli("approval", "reject", waiting, *WHY)).json["resolved"] == [waiting]
    assert (await world.finish(waiting))["reason"] == "it was not approved: a test"
    assert (await cli("deny", "remove", denied["id"], *WHY)).json["id"] == denied["id"]
    assert (await cli("customer", "unfreeze", "acme", *WHY)).json["frozen"] is False
    await world.create(amount="10")
    limits = (await cli("customer", "limit", "acme", "--per-day", "900", *WHY)).json
    assert (limits["per_day"], limits["approval_above"]) == ("900", "50.0000000")
    limits = (await cli("customer", "limit", "acme", "--approval-above", "default", *WHY)).json
    assert (limits["per_day"], limits["approval_above"]) == ("900.0000000", None)

    transfer = await create_transfer(world.app, TransferRequest("acme", "globex", "7", "once"))
    assert "no credit or debit to put back" in (await cli("transfer", "recredit", transfer, *WHY)).err
    await world.run(transfer)
    assert (await cli("transfer", "recredit", transfer, *WHY)).json["state"] == "COMPLETED"
    assert (await world.funds("globex"))[0] == "7.0000000"


async def test_a_viewer_asks_for_no_money_to_be_moved(world):
    await world.customer("globex")
    await world.decide(AddUser(name="reader", password_hash=HASH, as_role="approver"))
    await world.sql("update users set role = 'viewer'")
    transfer = ("transfer", "create", "--from", "acme", "--to", "globex", "--amount", "1", "--key", "k")
    assert "takes the role operator" in (await cli(*transfer, user="reader", password=PASSWORD)).err


async def test_a_list_that_lacks_a_shard_says_so_and_exits_1(sharded):
    endpoint = await sharded.decide(CreateEndpoint(url=f"{sharded.sandbox.horizon_url}/never-called"))
    async with sharded.shard_down(1):
        lists = [[each, "list"] for each in ("batch", "event", "proposal")]
        for command in (["webhook", "deliveries", endpoint["id"]], ["audit"], *lists):
            ran = await cli(*command, "--json")
            assert (ran.status, "its rows are missing" in ran.err) == (1, True), command
