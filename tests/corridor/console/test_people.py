import pytest

from corridor.api.keys import CreateKey, RevokeKey
from corridor.errors import CorridorError
from corridor.operators.approvals import approve
from corridor.operators.people import Vouched
from corridor.operators.users import DisableUser, SetRole, everybody
from tests.corridor.console.client import PASSWORD, serve_console

CHECKER, SECOND, MAKER = (Vouched(each, "a test") for each in ("checker", "second", "maker"))


async def test_the_last_approver_and_an_operator_can_add_a_user_and_change_a_role(world):
    console = await serve_console(world, two_people=True)
    await world.decide(DisableUser(name="second"), CHECKER)
    maker, checker = await console.browser("maker"), await console.browser("checker")
    typed = {"name": "new", "role": "approver", "password": PASSWORD, "again": PASSWORD, "reason": "a test"}
    for proposal in (
        await maker.send(await maker.get("/people"), "/people", **typed),
        await maker.confirm("/people/role", name="reader", role="operator"),
    ):
        assert (
            "Approved by checker" in (await checker.send(await checker.get(proposal.path), "/approve")).text
        )
    roles = {each["name"]: each["role"] for each in await everybody(world.app)}
    assert (roles["new"], roles["reader"]) == ("approver", "operator")

    demotion = await world.decide(SetRole(name="checker", as_role="viewer"), MAKER)
    with pytest.raises(CorridorError, match="their own role"):
        await approve(world.app, CHECKER, demotion["proposal"])


async def test_disabling_a_person_names_the_keys_that_go_with_them(world):
    checker = await (await serve_console(world)).browser("checker")
    for name, who in [("payroll", SECOND), ("retired", SECOND), ("another's", MAKER)]:
        await world.decide(CreateKey(name=name), who)
    await world.decide(RevokeKey(name="retired"), SECOND)
    page = await checker.get("/people/disable", name="second")
    assert [each in page.text for each in ("payroll", "keys are revoked", "retired")] == [True, True, False]
    assert (await world.decide(DisableUser(name="second"), CHECKER))["revoked_keys"] == ["payroll"]
