import asyncio

import pytest

from corridor.errors import CorridorError, NotAllowed
from corridor.operators.approvals import approve, reject
from corridor.operators.audit import audit_page
from corridor.operators.pausing import Pause
from corridor.operators.people import Credentials, Vouched, hash_password, sign_in
from corridor.operators.throttle import FREE_TRIES, Throttled
from corridor.operators.users import AddUser, ChangePassword, DisableUser, SetRole, everybody
from corridor.treasury.actions import TopUp

PASSWORD = "twelve letters"
HASH = hash_password(PASSWORD)
FIRST, SECOND, CLERK, AUDITOR = (Vouched(name, "a test") for name in ("first", "second", "clerk", "auditor"))


async def test_each_role_may_do_its_part_and_no_more(world):
    await world.decide(AddUser(name="first", password_hash=HASH))
    with pytest.raises(CorridorError, match="first two users must be approvers"):
        await world.decide(AddUser(name="second", password_hash=HASH, as_role="viewer"), FIRST)
    for name, role in [("second", None), ("clerk", None), ("auditor", "viewer")]:
        await world.decide(AddUser(name=name, password_hash=HASH, as_role=role), FIRST)
    roles = {each["name"]: each["role"] for each in await everybody(world.app)}
    assert roles == {"first": "approver", "second": "approver", "clerk": "operator", "auditor": "viewer"}
    with pytest.raises(CorridorError, match="their own role"):
        await world.decide(SetRole(name="first", as_role="viewer"), FIRST)

    for alone in (AddUser(name="friend", password_hash=HASH), SetRole(name="clerk", as_role="approver")):
        with pytest.raises(NotAllowed, match="this takes the role approver"):
            await world.decide(alone, CLERK)

    await world.reopen(second_person=True)
    number = (await world.decide(TopUp(amount="1", key="k"), CLERK))["proposal"]
    for attempt in [
        world.decide(Pause(), AUDITOR),
        reject(world.app, AUDITOR, number, "no"),
        approve(world.app, AUDITOR, number),
        approve(world.app, CLERK, number),
        world.decide(AddUser(name="friend", password_hash=HASH), AUDITOR),
        world.decide(SetRole(name="auditor", as_role="approver"), AUDITOR),
        world.decide(DisableUser(name="first"), CLERK),
    ]:
        with pytest.raises(NotAllowed, match="this takes the role"):
            await attempt
    await world.decide(ChangePassword(password_hash=HASH), AUDITOR)

    demotion = (await world.decide(SetRole(name="clerk", as_role="viewer"), FIRST))["proposal"]
    await approve(world.app, SECOND, demotion)
    with pytest.raises(NotAllowed, match="its proposer clerk has the role viewer"):
        await approve(world.app, SECOND, number)

    newest = await audit_page(world.app, limit=3)
    rest = await audit_page(world.app, cursor=newest.next_cursor)
    assert [each["id"] for each in newest.data + rest.data] == list(range(9, 0, -1))
    assert [newest.data[0][name] for name in ("action", "approver", "via")] == [
        "user.role",
        "second",
        "a test",
    ]


async def test_guessing_is_slowed_but_bars_neither_another_way_in_nor_for_long(world):
    await world.decide(AddUser(name="first", password_hash=HASH))
    database = world.app.database
    for name in ("first", "unknown"):
        guesses = (sign_in(database, Credentials(name, "a guess", "web")) for _ in range(FREE_TRIES + 2))
        answers = await asyncio.gather(*guesses, return_exceptions=True)
        assert [type(each) for each in answers].count(NotAllowed) == FREE_TRIES
    with pytest.raises(Throttled, match="try again in"):
        await sign_in(database, Credentials("first", PASSWORD, "web"))
    assert await sign_in(database, Credentials("first", PASSWORD)) == "first"

    await world.sql("update wrong_passwords set count = 100000, barred_until = now()")
    with pytest.raises(NotAllowed, match="password is wrong"):
        await sign_in(database, Credentials("first", "a guess", "web"))
    await world.sql("update wrong_passwords set barred_until = barred_until - interval '15 min'")
    assert await sign_in(database, Credentials("first", PASSWORD, "web")) == "first"
